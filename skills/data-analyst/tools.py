"""Offers the functions that a model calls to inspect, summarise and plot a CSV file."""

from pathlib import Path
from typing import Literal

import matplotlib.pyplot as plt
import pandas as pd
from spreadsheet import read_table

_MOST_BARS = 40
_MOST_MARKED_POINTS = 49
_FIRST_ROWS = 5
_COMMONEST_VALUES = 10


def inspect_csv(
    file_path: str,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    has_header: bool | None = None,
) -> dict:
    """Show a CSV file's columns, their types, its number of rows and its first rows.

    Args:
        file_path: Relative to the workspace.
        decimal: The decimal mark, if the notes ask for it.
        day_first: Whether 01/02/2026 is the first of February, if the notes ask.
        encoding: Such as cp1252, if the text looks wrong without it.
        has_header: Whether the first row names the columns, if it was read wrongly.
    """
    table = read_table(file_path, decimal=decimal, day_first=day_first, encoding=encoding, has_header=has_header)
    frame = table.frame
    columns = []
    for name in frame:
        columns.append({"name": name, "type": _type_of(frame[name]), "missing": frame[name].isna().sum()})
    first_rows = []
    for row in frame.head(_FIRST_ROWS).itertuples(index=False):
        first_rows.append([_as_json(value) for value in row])
    return {
        "rows": len(frame),
        "columns": columns,
        "first_rows": first_rows,
        "notes": table.notes + list(table.doubts.values()),
    }


def get_column_stats(
    file_path: str,
    column: str,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    has_header: bool | None = None,
) -> dict:
    """Summarise one column: sum, mean, spread and quartiles for numbers, range for dates, top values for text.

    Args:
        file_path: Relative to the workspace.
        column: A name that inspect_csv gave.
    """
    table = read_table(file_path, decimal=decimal, day_first=day_first, encoding=encoding, has_header=has_header)
    values = table.column(column)
    stats = {"column": values.name, "type": _type_of(values), "count": values.count(), "missing": values.isna().sum()}
    if stats["type"] == "number":
        stats["sum"] = _as_json(values.sum())
        figures = values.describe().drop("count").rename({"50%": "median"})
        for name, figure in figures.items():
            stats[name] = _as_json(figure)
    elif stats["type"] == "date":
        stats["min"] = _as_json(values.min())
        stats["max"] = _as_json(values.max())
    else:
        stats["distinct"] = values.nunique()
        stats["commonest"] = values.value_counts().head(_COMMONEST_VALUES).to_dict()
    if table.notes:
        stats["notes"] = table.notes
    return stats


def plot_chart(
    file_path: str,
    x: str,
    y: str | None = None,
    kind: Literal["bar", "line", "scatter", "histogram"] = "bar",
    title: str = "",
    output_path: str = "chart.png",
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    has_header: bool | None = None,
) -> dict:
    """Plot a chart and save it as an image. Bars and lines add up y over the rows that share an x.

    Args:
        file_path: Relative to the workspace.
        x: The column along the bottom.
        y: A column of numbers. Without it, rows are counted.
        output_path: Where to save the chart.
    """
    table = read_table(file_path, decimal=decimal, day_first=day_first, encoding=encoding, has_header=has_header)
    x_values = table.numbers(x) if kind == "histogram" else table.column(x)
    y_values = table.numbers(y) if y else None
    notes = list(table.notes)
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    try:
        if kind == "histogram":
            axes.hist(x_values.dropna(), bins="sturges", edgecolor="white")
        elif kind == "scatter":
            _draw_scatter(axes, x_values, y_values)
        elif kind == "line":
            _draw_line(axes, _totals(x_values, y_values))
        else:
            notes += _draw_bars(axes, _totals(x_values, y_values))
        counts_rows = y_values is None or kind == "histogram"
        axes.set_xlabel(x_values.name, parse_math=False)
        axes.set_ylabel("rows" if counts_rows else y_values.name, parse_math=False)
        axes.set_title(title, parse_math=False)
        figure.autofmt_xdate()
        target = _save(figure, output_path)
    finally:
        plt.close(figure)
    return {"chart": str(target), "notes": notes}


def _totals(x_values: pd.Series, y_values: pd.Series | None) -> pd.Series:
    """Returns the sum of y for each x, or without y the number of rows. Text keeps the file's order."""
    sort = _type_of(x_values) != "text"
    if y_values is None:
        return x_values.groupby(x_values, sort=sort).size()
    return y_values.groupby(x_values, sort=sort).sum(min_count=1)


def _draw_scatter(axes: plt.Axes, x_values: pd.Series, y_values: pd.Series | None) -> None:
    if y_values is None:
        raise ValueError("A scatter chart needs y.")
    has_both = x_values.notna() & y_values.notna()
    axes.scatter(x_values[has_both], y_values[has_both])


def _draw_line(axes: plt.Axes, totals: pd.Series) -> None:
    marker = "o" if len(totals) <= _MOST_MARKED_POINTS else None
    axes.plot(totals.index, totals.to_numpy(), marker=marker)


def _draw_bars(axes: plt.Axes, totals: pd.Series) -> list[str]:
    """Draws the bars, and returns a note if some were left out."""
    notes = []
    if len(totals) > _MOST_BARS:
        notes.append(f"Only the largest {_MOST_BARS} of {len(totals)} bars are shown.")
        totals = totals.nlargest(_MOST_BARS)
    positions = range(len(totals))
    labels = [str(_as_json(label)) for label in totals.index]
    axes.bar(positions, totals.to_numpy())
    axes.set_xticks(positions, labels, parse_math=False)
    return notes


def _save(figure: plt.Figure, output_path: str) -> Path:
    target = Path(output_path)
    if not target.suffix:
        target = Path(f"{output_path}.png")
    target.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(target, dpi=110)
    return target


def _type_of(values: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(values):
        return "date"
    if pd.api.types.is_numeric_dtype(values):
        return "number"
    return "text"


def _as_json(value: object) -> object:
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat().removesuffix("T00:00:00")
    if not isinstance(value, float):
        return value
    if value.is_integer():
        return int(value)
    return float(f"{value:.12g}")  # Twelve digits hide the noise of binary fractions.
