"""`make mutants`: do the tests notice a slip in the code that derives statuses, checks and comparisons?"""
