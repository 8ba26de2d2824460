"""Finds the table among a sheet's rows, without the titles, units, totals and empty columns around it."""

import re
from collections import Counter
from itertools import pairwise

import pandas as pd
from cells import MISSING, kind_of
from totals import find_totals, is_labelled_as_total

Rows = dict[int, list[str]]
"""The cells of each row that is not empty, by its line in the file."""

_YEAR = re.compile(r"(19|20)\d\d")
_DIGIT = re.compile(r"\d")
_SAMPLE_ROWS = 20
_FEWEST_IN_SERIES = 3
_MOST_LISTED_LINES = 20


def find_table(rows: Rows, notes: list[str], *, has_header: bool | None) -> pd.DataFrame:
    """Returns the data as text, indexed by line. Adds to `notes` what it skipped."""
    usual_width = commonest([len(_filled(row)) for row in rows.values()])
    first_line = _first_wide_line(rows, usual_width)
    second_line = _second_header_line(rows, first_line)
    if has_header is None:
        has_header = second_line is not None or _guess_has_header(rows, first_line, notes)
    if has_header and second_line is not None:
        # It holds either the names under a row of groups, or the units under the names.
        second_row = _filled(rows[second_line])
        if len(set(second_row)) > len(set(_filled(rows[first_line]))):
            first_line = second_line
        else:
            notes.append(f"Line {second_line} gives units, and was skipped: {', '.join(second_row)}.")
            rows = dict(rows)
            del rows[second_line]

    data = {line: row for line, row in rows.items() if line >= first_line and not _is_comment(row)}
    if has_header:
        header_line = first_line
        header = rows[header_line]
        data = {line: row for line, row in data.items() if row != header}  # A printed report repeats it.
    else:
        header_line = None
        header = [""] * commonest([len(row) for row in data.values()])
    data = _without_totals(_without_footnotes(data, usual_width), notes)

    skipped = [line for line in rows if line != header_line and line not in data]
    if skipped:
        notes.append(f"These lines are titles, totals or notes, and were skipped: {_listed(skipped)}.")
    return _as_frame(header, data)


def commonest(widths: list[int]) -> int:
    """Returns the width that occurs most often. Of two that are equally common, the larger wins."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def _first_wide_line(rows: Rows, usual_width: int) -> int:
    """Returns the first line that fills more than half of the columns, which a title does not."""
    for line, row in rows.items():
        if len(_filled(row)) > usual_width / 2 and not _is_comment(row):
            return line
    raise ValueError("The file has no header row.")


def _second_header_line(rows: Rows, header_line: int) -> int | None:
    """Returns the line after the header, if it has no figure at all, and a word where every row below has one."""
    following = [line for line in rows if line > header_line][:_SAMPLE_ROWS]
    if len(following) < 2:
        return None
    candidate, *lines_below = following
    if any(_DIGIT.search(cell) for cell in rows[candidate]):
        return None
    for index, cell in enumerate(rows[candidate]):
        is_word = cell.lower() not in MISSING
        if is_word and all(_has_figure(rows[line], index) for line in lines_below):
            return candidate
    return None


def _guess_has_header(rows: Rows, first_line: int, notes: list[str]) -> bool:
    """Says whether the table starts with a header. Adds a note if its first row could be data."""
    below = [row for line, row in rows.items() if line > first_line][:_SAMPLE_ROWS]
    headings = 0
    figures = []
    cells_below_figures = []
    for index, cell in enumerate(rows[first_line]):
        column = [row[index] for row in below if index < len(row) and kind_of(row[index]) != "missing"]
        kind = kind_of(cell)
        usual_kind = Counter(map(kind_of, column or [cell])).most_common(1)[0][0]
        if kind == "missing" or usual_kind == "text":
            continue
        if kind == usual_kind:
            figures.append(cell)
            cells_below_figures += column
        else:
            headings += 1
    if len(figures) <= headings:
        return True

    are_years = all(map(_YEAR.fullmatch, figures)) and not all(map(_YEAR.fullmatch, cells_below_figures))
    if headings or are_years or _count_up(figures):
        notes.append(f"Line {first_line} was read as the header. If it is data, pass has_header as false.")
        return True
    notes.append(
        f"Line {first_line} looks like data, so the columns are numbered. If it is a header, pass has_header as true."
    )
    return False


def _count_up(cells: list[str]) -> bool:
    """Says whether the cells rise in equal steps, as the headings 1, 2, 3 or 10, 20, 30 do."""
    if len(cells) < _FEWEST_IN_SERIES or not all(cell.isdecimal() for cell in cells):
        return False
    steps = {after - before for before, after in pairwise(map(int, cells))}
    return len(steps) == 1 and min(steps) > 0


def _without_footnotes(data: Rows, usual_width: int) -> Rows:
    """Returns the rows without the sentences that stand alone under a wider table, among its totals."""
    kept = dict(data)
    for line, row in reversed(data.items()):
        first, *others = _filled(row)
        is_sentence = first.count(" ") > 1
        if is_sentence and not others and usual_width > 1:
            del kept[line]
        elif not is_labelled_as_total(row):
            break
    return kept


def _without_totals(data: Rows, notes: list[str]) -> Rows:
    totals = find_totals(data)
    if totals.unconfirmed:
        notes.append(f"These totals are not the sum of the rows above them. Lines: {_listed(totals.unconfirmed)}.")
    if totals.lookalikes:
        notes.append(
            "These lines are named like a total, but are not the sum of the rows above, and were counted as data: "
            f"{_listed(totals.lookalikes)}. If one is a total, delete it from the file."
        )
    skipped = {*totals.confirmed, *totals.unconfirmed}
    return {line: row for line, row in data.items() if line not in skipped}


def _listed(lines: list[int]) -> str:
    text = ", ".join(map(str, lines[:_MOST_LISTED_LINES]))
    if len(lines) > _MOST_LISTED_LINES:
        text += f" and {len(lines) - _MOST_LISTED_LINES} more"
    return text


def _as_frame(header: list[str], data: Rows) -> pd.DataFrame:
    width = len(header)
    padded_rows = []
    for line, row in data.items():
        if any(row[width:]):
            raise ValueError(
                f"Line {line} has more cells than the others. Put quotes around cells that hold the separator."
            )
        padding = [""] * (width - len(row))
        padded_rows.append(row[:width] + padding)

    columns = {}
    names = []
    times_seen = Counter()
    for index, heading in enumerate(header):
        cells = [row[index] for row in padded_rows]
        if not heading and not any(cells):
            continue
        name = " ".join(heading.split()) or f"column {index + 1}"
        times_seen[name] += 1
        if times_seen[name] > 1:
            name = f"{name} ({times_seen[name]})"
        columns[index] = cells
        names.append(name)
    return pd.DataFrame(columns, index=list(data), dtype="object").set_axis(names, axis="columns")


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell]


def _has_figure(row: list[str], index: int) -> bool:
    return index < len(row) and _DIGIT.search(row[index]) is not None


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("# ")
