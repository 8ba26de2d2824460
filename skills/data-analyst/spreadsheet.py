"""Reads a CSV file as spreadsheets save it: in any encoding, with any separator, among titles and totals."""

import csv
import io
import re
import sys
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import pandas as pd
from cells import AmbiguousError, convert
from layout import Rows, commonest, find_table

# These start an .xlsx file and an .xls file.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Big5 and the Central European code pages are left out: chardet takes many Western files with few accents for them.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 gb18030 cp932 euc-jp cp949 "
    "cp1251 koi8-r cp866 iso8859-5 mac-cyrillic cp1253 iso8859-7 cp1255 cp1256 cp874"
).split()
_ENCODING_EXAMPLES = 'such as "cp1252" (Western), "cp1250" (Central European) or "big5" (Traditional Chinese)'
_SEPARATORS = ",;\t|"
_DECLARED_SEPARATOR = re.compile(r'"?sep=(?P<separator>.)"?(?=\n)')
_SAMPLE_ROWS = 200
# A spreadsheet stores a date as the days since this one. The range covers the years from 1954 to 2091.
_DAY_ZERO = "1899-12-30"
_FIRST_LIKELY_DAY = 20_000
_LAST_LIKELY_DAY = 70_000

csv.field_size_limit(2**30)


@dataclass
class Table:
    """Holds a file's data, with what the user should know about how it was read."""

    frame: pd.DataFrame
    notes: list[str]
    doubts: dict[str, str] = field(default_factory=dict)
    """Why a column was left as text, by its name."""

    def column(self, name: str) -> pd.Series:
        """Returns the column with this name, whatever its case and spacing."""
        wanted = " ".join(name.split()).casefold()
        matches = [each for each in self.frame if each.casefold() == wanted]
        if not matches:
            raise ValueError(f"There is no column {name!r}. The columns are: {', '.join(self.frame)}.")
        found = name if name in matches else matches[0]
        if found in self.doubts:
            raise ValueError(self.doubts[found])
        return self.frame[found]

    def numbers(self, name: str) -> pd.Series:
        values = self.column(name)
        if not pd.api.types.is_numeric_dtype(values):
            raise ValueError(f"The column {name!r} does not hold numbers.")
        return values


class _Fit(NamedTuple):
    """Says how well a separator splits the first rows. Evenness counts first."""

    evenness: float
    columns: int


def read_table(
    path: str, *, decimal: str | None, day_first: bool | None, encoding: str | None, has_header: bool | None
) -> Table:
    notes: list[str] = []
    text = _read_text(Path(path).expanduser(), encoding, notes)
    if declared := _DECLARED_SEPARATOR.match(text):
        separator = declared["separator"]
        text = text[declared.end() :]  # The line's end stays, so that the lines keep their numbers.
    else:
        separator = max(_SEPARATORS, key=lambda each: _fit(text, each))
    cells = find_table(_split_rows(text, separator), notes, has_header=has_header)

    table = Table(cells.copy(), notes)
    for name in cells:
        try:
            table.frame[name] = convert(cells[name], decimal=decimal, day_first=day_first, separator=separator)
        except AmbiguousError as doubt:
            table.doubts[name] = f"Column {name!r}, {doubt}"
        if _holds_day_numbers(name, table.frame[name]):
            table.frame[name] = pd.to_datetime(table.frame[name], unit="D", origin=_DAY_ZERO)
            notes.append(f"Column {name!r} holds a spreadsheet's day numbers, and was read as dates.")
    return table


def _read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    data = path.read_bytes()
    if data.startswith(_WORKBOOK_SIGNATURES):
        raise ValueError("This is a workbook, not CSV. Save the sheet as CSV.")
    if encoding:
        text = _decode_as(data, encoding)
    else:
        text = _decode_by_guess(data, notes)
    return re.sub(r"\r\r\n|\r\n?", "\n", text).replace("\ufeff", "").rstrip("\0\x1a")


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Pass one {_ENCODING_EXAMPLES}.") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"The file is not {encoding}: byte {error.start + 1} does not fit. Pass another.") from None


def _decode_by_guess(data: bytes, notes: list[str]) -> str:
    # The first accent may be in the last row, so the whole file is examined.
    detected = chardet.detect(data, include_encodings=_ENCODINGS, compat_names=False, max_bytes=sys.maxsize)
    # chardet names no encoding for what looks like binary data.
    encoding = detected["encoding"] or "utf-8"
    text = data.decode(encoding, errors="replace")
    advice = f"pass encoding, {_ENCODING_EXAMPLES}."
    if not encoding.startswith("utf") and not data.isascii():
        notes.append(f"The file is not UTF-8, and was read as {encoding}. If its text looks wrong, {advice}")
    elif "\N{REPLACEMENT CHARACTER}" in text:
        notes.append(f"Some characters could not be read as {encoding}. If the file is in another, {advice}")
    return text


def _fit(text: str, separator: str) -> _Fit:
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    widths = [len(row) for row in islice(reader, _SAMPLE_ROWS) if any(row)]
    columns = commonest(widths) if widths else 0
    if columns <= 1:
        return _Fit(evenness=0, columns=0)
    return _Fit(evenness=widths.count(columns) / len(widths), columns=columns)


def _split_rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = {}
    for row in reader:
        cells = [cell.strip() for cell in row]
        is_blank_or_rule = not "".join(cells).strip("-")
        if not is_blank_or_rule and not cells[0].startswith("```"):
            rows[reader.line_num] = cells
    if not rows:
        raise ValueError("The file is empty.")
    return rows


def _holds_day_numbers(name: str, column: pd.Series) -> bool:
    if "date" not in name.lower().split() or column.dtype != float:
        return False
    values = column.dropna()
    return not values.empty and values.between(_FIRST_LIKELY_DAY, _LAST_LIKELY_DAY).all()
