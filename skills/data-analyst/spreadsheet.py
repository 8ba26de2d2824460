"""Reads a CSV file as spreadsheets save it: in any encoding, with any separator, among titles and totals."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd
from cells import MISSING, AmbiguousError, convert
from charset_normalizer import from_bytes

_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|合计|总计|合計", re.IGNORECASE)

csv.field_size_limit(2**30)


@dataclass
class Table:
    frame: pd.DataFrame
    notes: list[str]
    doubts: dict[str, str] = field(default_factory=dict)
    """Why a column was left as text, by its name."""

    def column(self, name: str) -> pd.Series:
        alike = [each for each in self.frame if each.casefold() == " ".join(name.split()).casefold()]
        if not alike:
            raise ValueError(f"There is no column {name!r}. The columns are: {', '.join(self.frame)}.")
        found = name if name in alike else alike[0]
        if found in self.doubts:
            raise ValueError(self.doubts[found])
        return self.frame[found]

    def numbers(self, name: str) -> pd.Series:
        values = self.column(name)
        if not pd.api.types.is_numeric_dtype(values):
            raise ValueError(f"The column {name!r} does not hold numbers.")
        return values


def read_table(path: str, decimal: str | None, day_first: bool | None) -> Table:
    notes: list[str] = []
    text = _decode(Path(path).expanduser().read_bytes(), notes)
    if declared := re.match(r'"?sep=(.)"?\n', text):
        text = "\n" + text[declared.end() :]
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda each: _fit(text, each))
    names, rows = _body(_rows(text, separator), notes)
    raw = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype="object")
    table = Table(raw.copy(), notes)
    for name in names:
        try:
            table.frame[name] = convert(raw[name], decimal=decimal, day_first=day_first, separator=separator)
        except AmbiguousError as doubt:
            table.doubts[name] = f"Column {name!r}, {doubt}"
        values = table.frame[name].dropna()
        if (
            "date" in name.lower().split()
            and values.dtype == float
            and len(values)
            and values.between(20e3, 70e3).all()
        ):
            table.frame[name] = pd.to_datetime(table.frame[name], unit="D", origin="1899-12-30")
            notes.append(f"Column {name!r} holds a spreadsheet's day numbers, and was read as dates.")
    return table


def _decode(data: bytes, notes: list[str]) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("This is a workbook, not CSV. Save the sheet as CSV.")
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = data.decode("utf-32" if data[2:4] == b"\0\0" else "utf-16")
    elif b"\0" in data[:4]:
        text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            # Western accents stand alone among ASCII letters; other scripts come in runs.
            guess = from_bytes(data).best() if re.search(rb"[\x80-\xff]{4}", data) else None
            encoding = guess.encoding if guess else "cp1252"
            notes.append(f"The file is not UTF-8, and was read as {encoding}.")
            text = data.decode(encoding, errors="replace")
    return re.sub(r"\r\r\n|\r\n?", "\n", text).replace("\ufeff", "").rstrip("\0\x1a")


def _fit(text: str, separator: str) -> tuple[float, int]:
    """How evenly the separator splits the first rows, then into how many columns."""
    widths = Counter(len(row) for row in islice(csv.reader(io.StringIO(text), delimiter=separator), 200) if any(row))
    width, rows = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
    return (rows / widths.total(), width) if width > 1 else (0, 0)


def _rows(text: str, separator: str) -> dict[int, list[str]]:
    """Those that are not empty, by line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {line: cells for line, cells in numbered if "".join(cells).strip("-") and not cells[0].startswith("```")}
    if not rows:
        raise ValueError("The file is empty.")
    return rows


def _body(rows: dict[int, list[str]], notes: list[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The column names and the rows of data, without what stands above, below and beside them."""
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    usual = max(Counter(filled.values()).items(), key=lambda item: (item[1], item[0]))[0]
    first = next(line for line, row in rows.items() if filled[line] * 2 > usual and not row[0].startswith("# "))
    following = [row for line, row in rows.items() if line > first][:20]
    if following and _is_header_too(following[0], following[1:]):
        second = next(line for line in rows if line > first)
        # Either the names under a row of groups, or a row of units under the names.
        if len(set(following[0]) - {""}) > len(set(rows[first]) - {""}):
            first = second
        else:
            notes.append(f"Line {second} gives units, and was skipped: {', '.join(filter(None, following[0]))}.")
            rows = {line: row for line, row in rows.items() if line != second}
    header = rows[first]
    data = {line: row for line, row in rows.items() if line > first and row != header and not row[0].startswith("# ")}
    while data and _is_footer(data[last := next(reversed(data))], usual):
        del data[last]
    if skipped := [line for line in rows if line != first and line not in data]:
        notes.append(f"These lines are titles, totals or notes, and were skipped: {', '.join(map(str, skipped[:20]))}.")
    if wide := next((line for line, row in data.items() if any(row[len(header) :])), None):
        raise ValueError(
            f"Line {wide} has more cells than the header. Put quotes around cells that hold the separator."
        )

    data = {line: (row + [""] * len(header))[: len(header)] for line, row in data.items()}
    used = [at for at, name in enumerate(header) if name or any(row[at] for row in data.values())]
    names, seen = [], Counter()
    for at in used:
        name = " ".join(header[at].split()) or f"column {at + 1}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names, {line: [row[at] for at in used] for line, row in data.items()}


def _is_header_too(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` has no figure at all, and words where every row below it has one."""
    if not below or any(re.search(r"\d", cell) for cell in row):
        return False
    worded = (at for at, cell in enumerate(row) if cell.lower() not in MISSING)
    return any(all(re.search(r"\d", "".join(each[at : at + 1])) for each in below) for at in worded)


def _is_footer(row: list[str], usual: int) -> bool:
    cells = [cell for cell in row if cell]
    return bool(_TOTAL.fullmatch(cells[0])) or (len(cells) == 1 and usual > 1 and cells[0].count(" ") > 1)
