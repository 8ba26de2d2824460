"""Tells a row of totals from a row of data that is only named like one, such as the company Total."""

import math
import re
from collections import Counter
from typing import NamedTuple

from cells import kind_of, readings_of

_LABEL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|合计|总计|合計", re.IGNORECASE)
# A pivot table labels its subtotals like "North Total".
_GROUP_LABEL = re.compile(r"(sub-?)?total .+|.+ (sub-?)?total", re.IGNORECASE)
_ALSO_A_NAME = ("total", "sum")
# A total is often the sum of figures that had not been rounded yet.
_TOLERANCE = 0.01
_FLOAT_ERROR = 1e-9


class Totals(NamedTuple):
    """Holds the lines of the rows that are labelled as totals, by what their figures show."""

    confirmed: list[int]
    """These are the sums of other rows."""
    unconfirmed: list[int]
    """These do not add up, but end the table and do not look like its data."""
    lookalikes: list[int]
    """These do not add up, and are taken for data."""


class _Sums(NamedTuple):
    """Holds the sums of a table's first rows, by column and decimal mark."""

    rows: int
    figures: dict[tuple[int, str], float]


def is_labelled_as_total(row: list[str]) -> bool:
    label = _label(row)
    return bool(_LABEL.fullmatch(label) or _GROUP_LABEL.fullmatch(label))


def find_totals(data: dict[int, list[str]]) -> Totals:
    """Checks each row that is labelled as a total against the other rows."""
    labelled = {line for line, row in data.items() if is_labelled_as_total(row)}
    totals = Totals(confirmed=[], unconfirmed=[], lookalikes=[])
    if not labelled:
        return totals
    last_plain_line = max(data.keys() - labelled, default=None)

    running = Counter()
    rows = 0
    # A total covers the rows since the top, or since an earlier total.
    starts = [_Sums(0, {})]
    for line, row in data.items():
        figures = _figures(row)
        if line in labelled:
            so_far = _Sums(rows, dict(running))
            is_footer = last_plain_line is not None and line > last_plain_line
            share = max(_share_that_adds_up(figures, start, so_far) for start in starts)
            # One column is enough, since others may hold averages. But a firm's figure may be a sum by chance.
            needed_share = 0.5 if _may_be_a_name(_label(row), is_footer=is_footer) else 0
            if share > needed_share:
                totals.confirmed.append(line)
                starts.append(so_far)
                continue
            if is_footer and _LABEL.fullmatch(_label(row)) and not _looks_like(row, data[last_plain_line]):
                totals.unconfirmed.append(line)
                continue
            if share > 0 or _LABEL.fullmatch(_label(row)):
                totals.lookalikes.append(line)
        running.update(figures)
        rows += 1

    # Some reports put the total on top. So far it has been counted as the first row of data.
    first_line = next(iter(data))
    if first_line in totals.lookalikes:
        figures = _figures(data[first_line])
        if _share_that_adds_up(figures, _Sums(1, figures), _Sums(rows, running)) > 0:
            totals.lookalikes.remove(first_line)
            totals.confirmed.append(first_line)
    return totals


def _label(row: list[str]) -> str:
    return next(cell for cell in row if cell)


def _figures(row: list[str]) -> dict[tuple[int, str], float]:
    """Returns the row's numbers by column and decimal mark, since the mark is not known yet."""
    figures = {}
    for index, cell in enumerate(row):
        for mark, number in readings_of(cell).items():
            figures[index, mark] = number
    return figures


def _may_be_a_name(label: str, *, is_footer: bool) -> bool:
    if label.lower() in _ALSO_A_NAME:
        return not is_footer
    return not _LABEL.fullmatch(label)


def _share_that_adds_up(figures: dict[tuple[int, str], float], start: _Sums, end: _Sums) -> float:
    """Returns the share of a row's columns whose figure is the sum of the rows between `start` and `end`."""
    columns = {index for index, _mark in figures}
    matching = set()
    zeros = set()
    for (index, mark), figure in figures.items():
        expected = end.figures.get((index, mark), 0) - start.figures.get((index, mark), 0)
        if math.isclose(figure, expected, rel_tol=_TOLERANCE, abs_tol=_FLOAT_ERROR):
            matching.add(index)
            if figure == 0:
                zeros.add(index)
    if not matching:
        return 0
    if matching == columns:
        return 1
    # Any row may repeat a cell of a single row above it, or the zero of an unused column.
    if end.rows - start.rows == 1:
        return 0
    return len(matching - zeros) / len(columns - zeros)


def _looks_like(row: list[str], data_row: list[str]) -> bool:
    """Says whether a row has a label that may be a name, and cells of the same kinds as a row of data."""
    return _label(row).lower() in _ALSO_A_NAME and list(map(kind_of, row)) == list(map(kind_of, data_row))
