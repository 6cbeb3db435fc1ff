"""Reports: pure views of the run record, as offline HTML and as Markdown."""
