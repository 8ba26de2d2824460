"""A column of text to numbers or dates, as people format them. What could be read in two ways is never guessed."""

import re
import unicodedata

import pandas as pd

MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "#div/0!", "#value!", "#ref!"}
_DECORATION = re.compile(r"""^'|^="|"$|[\s'’$€£¥₹%]|\b(?:USD|EUR|GBP|CHF|JPY|CNY)\b""")
_NUMBERS = {
    ".": re.compile(r"[-+]?(?=\.?\d)([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?=,?\d)([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d{2})(?:[ ,T].*)?")
_PLAIN_DATE = re.compile(
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}([ T].*)?|(\d{1,2}[ -])?[A-Za-z]{3,9}\.?[ -](\d{1,2},? )?\d{2,4}"
)


class AmbiguousError(ValueError):
    pass


def convert(column: pd.Series, *, decimal: str | None, day_first: bool | None, separator: str) -> pd.Series:
    """`column` is indexed by line."""
    texts = {text: unicodedata.normalize("NFKC", text) for text in column.unique() if text.lower() not in MISSING}
    if texts:
        dates = _dates(column, texts, day_first)
        if dates is not None:
            return pd.to_datetime(column.map(dates))
        numbers = _numbers(column, texts, decimal, separator)
        if numbers is not None:
            return column.map(numbers).astype(float)
    # Among words, "NA" or "None" may well be a value.
    return column.where(column != "")


def _numbers(column: pd.Series, texts: dict[str, str], decimal: str | None, separator: str) -> dict[str, float] | None:
    bare = {text: _bare(normal) for text, normal in texts.items()}
    if any(re.fullmatch(r"0\d+|\d{16,}", each) for each in bare.values()):
        return None  # Codes, which would lose digits.
    readings = {
        mark: {
            text: float(each.replace("," if mark == "." else ".", "").replace(",", "."))
            for text, each in bare.items()
            if pattern.fullmatch(each)
        }
        for mark, pattern in _NUMBERS.items()
        if decimal in (None, mark)
    }
    whole = [reading for reading in readings.values() if len(reading) == len(texts)]
    if not whole:
        best = max(readings.values(), key=len)
        if len(best) * 2 > len(texts):
            raise _doubt(
                column, next(text for text in texts if text not in best), "is not a number like the others. Mend it."
            )
        return None
    # Where commas separate the cells, the decimal mark is the point.
    if whole[0] != whole[-1] and (separator != "," or not any("." in each for each in bare.values())):
        text = next(text for text in texts if whole[0][text] != whole[1][text])
        raise _doubt(column, text, f'could be {whole[0][text]:g} or {whole[1][text]:g}. Pass decimal as "." or ",".')
    return whole[0]


def _bare(text: str) -> str:
    text = _DECORATION.sub("", text).replace("−", "-")
    negative = re.fullmatch(r"\((.+)\)|(.+)-", text)
    return f"-{negative[1] or negative[2]}" if negative else text


def _dates(column: pd.Series, texts: dict[str, str], day_first: bool | None) -> dict[str, pd.Timestamp] | None:
    short = {text: match for text, normal in texts.items() if (match := _DAY_AND_MONTH.fullmatch(normal))}
    if not all(text in short or _PLAIN_DATE.fullmatch(normal) for text, normal in texts.items()):
        return None
    orders = {True: [text for text, match in short.items() if int(match[1]) > 12 or match[2] == "."]}
    orders[False] = [text for text, match in short.items() if int(match[3]) > 12]
    if day_first is None:
        day_first = bool(orders[True])
        unclear = [text for text, match in short.items() if int(match[1]) != int(match[3])]
        if unclear and not (orders[True] or orders[False]):
            raise _doubt(column, unclear[0], "could have the day or the month first. Pass day_first.")
    if orders[not day_first]:
        raise _doubt(column, orders[not day_first][0], "has its day and month the other way round. Mend it.")
    dates = {}
    for group, first in (([text for text in texts if text not in short], False), (list(short), day_first)):
        parsed = pd.to_datetime(
            [texts[text] for text in group], format="mixed", dayfirst=first, errors="coerce", utc=True
        )
        dates |= dict(zip(group, parsed.tz_localize(None), strict=True))
    return None if any(pd.isna(date) for date in dates.values()) else dates


def _doubt(column: pd.Series, text: str, what: str) -> AmbiguousError:
    return AmbiguousError(f"line {column.index[column == text][0]}: {text!r} {what}")
