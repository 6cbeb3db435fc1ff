"""The statistics behind every verdict. Pure: no files, no boards."""
