"""Turns a column of text into numbers or dates, as people format them, and never guesses between two readings."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

import pandas as pd

MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#ref!"}
_DECORATION = re.compile(r"""^'|^="|"$|[\s'’$€£¥₹%]|\b(?:USD|EUR|GBP|CHF|JPY|CNY)\b""")
_ACCOUNTING_NEGATIVE = re.compile(r"\((?P<in_brackets>.+)\)|(?P<before_minus>.+)-")
# A code would lose its leading zeros or its last digits as a number.
_CODE = re.compile(r"0\d+|\d{16,}")
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?(?=\.?\d)([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?=,?\d)([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}
_THOUSANDS_MARK_BY_DECIMAL_MARK = {".": ",", ",": "."}
_YEAR_LAST_DATE = re.compile(
    r"(?P<first>\d{1,2})(?P<mark>[./-])(?P<second>\d{1,2})(?P=mark)(?:\d{4}|\d{2})(?:[ ,T].*)?"
)
_UNAMBIGUOUS_DATE = re.compile(
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}([ T].*)?|(\d{1,2}[ -])?[A-Za-z]{3,9}\.?[ -](\d{1,2},? )?\d{2,4}"
)
_MONTHS = 12


class AmbiguousError(ValueError):
    """A cell could be read in two ways, or does not fit the rest of its column."""

    def __init__(self, column: pd.Series, cell: str, problem: str) -> None:
        first_line = column.index[column == cell][0]
        super().__init__(f"line {first_line}: {cell!r} {problem}")


class _YearLastDate(NamedTuple):
    """Holds a date such as 01/02/2026, whose day may be the first number or the second."""

    cell: str
    first: int
    second: int
    mark: str


def convert(column: pd.Series, *, decimal: str | None, day_first: bool | None, separator: str) -> pd.Series:
    """Returns `column`, which is indexed by line, as dates, numbers or text."""
    # Each distinct cell is read once, from its normalized text.
    texts = {}
    for cell in column.unique():
        if cell.lower() not in MISSING:
            texts[cell] = unicodedata.normalize("NFKC", cell)
    if texts:
        dates = _read_dates(column, texts, day_first=day_first)
        if dates is not None:
            return pd.to_datetime(column.map(dates))
        numbers = _read_numbers(column, texts, decimal=decimal, separator=separator)
        if numbers is not None:
            return column.map(numbers).astype(float)
    # Among words, "NA" or "None" may well be a value.
    return column.where(column != "")


def kind_of(cell: str) -> Literal["missing", "date", "number", "text"]:
    """Says what one cell looks like, without regard to its column."""
    if cell.lower() in MISSING:
        return "missing"
    if _YEAR_LAST_DATE.fullmatch(cell) or _UNAMBIGUOUS_DATE.fullmatch(cell):
        return "date"
    if readings_of(cell):
        return "number"
    return "text"


@lru_cache(maxsize=10_000)
def readings_of(cell: str) -> dict[str, float]:
    """Returns a cell's value by each decimal mark with which it is a number."""
    figure = _undecorated(unicodedata.normalize("NFKC", cell))
    readings = {}
    for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(figure):
            readings[mark] = _value(figure, mark)
    return readings


def _value(figure: str, decimal_mark: str) -> float:
    thousands_mark = _THOUSANDS_MARK_BY_DECIMAL_MARK[decimal_mark]
    return float(figure.replace(thousands_mark, "").replace(decimal_mark, "."))


def _read_numbers(
    column: pd.Series, texts: dict[str, str], *, decimal: str | None, separator: str
) -> dict[str, float] | None:
    """Returns the number in each cell, or None if this is not a column of numbers."""
    figures = {cell: _undecorated(text) for cell, text in texts.items()}
    if any(_CODE.fullmatch(figure) for figure in figures.values()):
        return None
    marks = [decimal] if decimal else [".", ","]
    readings = [_numbers_with_mark(figures, mark) for mark in marks]
    complete = [reading for reading in readings if len(reading) == len(figures)]
    if not complete:
        _refuse_stray_text(column, list(figures), numbers=max(readings, key=len))
        return None
    if len(complete) == 1:
        return complete[0]

    with_point, with_comma = complete
    # Where commas separate the cells, the decimal mark is the point.
    if separator == "," and any("." in figure for figure in figures.values()):
        return with_point
    for cell in figures:
        if with_point[cell] != with_comma[cell]:
            problem = f'could be {with_point[cell]:g} or {with_comma[cell]:g}. Pass decimal as "." or ",".'
            raise AmbiguousError(column, cell, problem)
    return with_point


def _undecorated(text: str) -> str:
    """Returns a number without its currency and spaces, and with any minus sign in front."""
    text = _DECORATION.sub("", text).replace("−", "-")
    negative = _ACCOUNTING_NEGATIVE.fullmatch(text)
    if negative:
        return "-" + (negative["in_brackets"] or negative["before_minus"])
    return text


def _numbers_with_mark(figures: dict[str, str], decimal_mark: str) -> dict[str, float]:
    """Returns the value of each cell that is a number with this decimal mark."""
    pattern = _NUMBER_BY_DECIMAL_MARK[decimal_mark]
    numbers = {}
    for cell, figure in figures.items():
        if pattern.fullmatch(figure):
            numbers[cell] = _value(figure, decimal_mark)
    return numbers


def _refuse_stray_text(column: pd.Series, cells: list[str], *, numbers: dict[str, float]) -> None:
    """Raises for the first cell that is no number, if most cells are."""
    strays = [cell for cell in cells if cell not in numbers]
    if len(numbers) > len(strays):
        raise AmbiguousError(column, strays[0], "is not a number like the others. Mend it.")


def _read_dates(column: pd.Series, texts: dict[str, str], *, day_first: bool | None) -> dict[str, pd.Timestamp] | None:
    """Returns the date in each cell, or None if this is not a column of dates."""
    year_last = []
    unambiguous = []
    for cell, text in texts.items():
        if match := _YEAR_LAST_DATE.fullmatch(text):
            year_last.append(_YearLastDate(cell, int(match["first"]), int(match["second"]), match["mark"]))
        elif _UNAMBIGUOUS_DATE.fullmatch(text):
            unambiguous.append(cell)
        else:
            return None
    day_first = _is_day_first(column, year_last, stated=day_first)
    dates = _parse_dates(unambiguous, texts, day_first=False)
    dates |= _parse_dates([date.cell for date in year_last], texts, day_first=day_first)
    if any(pd.isna(date) for date in dates.values()):
        return None
    return dates


def _is_day_first(column: pd.Series, dates: list[_YearLastDate], *, stated: bool | None) -> bool:
    """Says whether the day comes first. Raises if the dates do not show it, or contradict it."""
    surely_day_first = [date for date in dates if date.first > _MONTHS or date.mark == "."]
    surely_month_first = [date for date in dates if date.second > _MONTHS]
    if stated is None and not surely_day_first and not surely_month_first:
        for date in dates:
            if date.first != date.second:
                raise AmbiguousError(column, date.cell, "could have the day or the month first. Pass day_first.")
    day_first = bool(surely_day_first) if stated is None else stated
    contrary = surely_month_first if day_first else surely_day_first
    if contrary:
        raise AmbiguousError(column, contrary[0].cell, "has its day and month the other way round. Mend it.")
    return day_first


def _parse_dates(cells: list[str], texts: dict[str, str], *, day_first: bool) -> dict[str, pd.Timestamp]:
    written = [texts[cell] for cell in cells]
    parsed = pd.to_datetime(written, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    return dict(zip(cells, parsed.tz_localize(None), strict=True))
