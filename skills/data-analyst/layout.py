"""Finds the table among a sheet's rows, without the titles, units, totals and empty columns around it."""

import re
from collections import Counter

import pandas as pd
from cells import MISSING

Rows = dict[int, list[str]]
"""The cells of each row that is not empty, by its line in the file."""

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|合计|总计|合計", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_SAMPLE_ROWS = 20
_MOST_LISTED_LINES = 20


def find_table(rows: Rows, notes: list[str]) -> pd.DataFrame:
    """Returns the data as text, indexed by line. Adds to `notes` what it skipped."""
    usual_width = commonest([len(_filled(row)) for row in rows.values()])
    header_line = _first_wide_line(rows, usual_width)
    second_line = _second_header_line(rows, header_line)
    if second_line is not None:
        # It holds either the names under a row of groups, or the units under the names.
        second_row = _filled(rows[second_line])
        if len(set(second_row)) > len(set(_filled(rows[header_line]))):
            header_line = second_line
        else:
            notes.append(f"Line {second_line} gives units, and was skipped: {', '.join(second_row)}.")
            rows = dict(rows)
            del rows[second_line]

    data = _data_rows(rows, header_line=header_line, usual_width=usual_width)
    skipped = [str(line) for line in rows if line != header_line and line not in data]
    if skipped:
        listed = ", ".join(skipped[:_MOST_LISTED_LINES])
        notes.append(f"These lines are titles, totals or notes, and were skipped: {listed}.")
    return _as_frame(rows[header_line], data)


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


def _data_rows(rows: Rows, *, header_line: int, usual_width: int) -> Rows:
    """Returns the rows below the header, without repeats of it, comments and footers."""
    header = rows[header_line]
    data = {}
    for line, row in rows.items():
        if line > header_line and row != header and not _is_comment(row):
            data[line] = row
    for line in reversed(list(data)):
        if not _is_footer(data[line], usual_width):
            break
        del data[line]
    return data


def _as_frame(header: list[str], data: Rows) -> pd.DataFrame:
    width = len(header)
    padded_rows = []
    for line, row in data.items():
        if any(row[width:]):
            raise ValueError(
                f"Line {line} has more cells than the header. Put quotes around cells that hold the separator."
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


def _is_footer(row: list[str], usual_width: int) -> bool:
    """Says whether a row is a total, or a sentence that stands alone under a wider table."""
    first, *others = _filled(row)
    if _TOTAL.fullmatch(first):
        return True
    is_sentence = first.count(" ") > 1
    return is_sentence and not others and usual_width > 1
