"""A line of a list that may have come from a spreadsheet."""

import csv
import re


def cells(line: str) -> list[str]:
    outside = re.sub(r'"[^"]*"', "", line)
    delimiter = next((mark for mark in "\t;,|" if mark in outside), " ")
    return cells_by(delimiter, line)


def cells_by(delimiter: str, line: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]
