from pathlib import Path
from typing import Literal

import matplotlib.pyplot as plt
import pandas as pd
from spreadsheet import read_table

_MOST_BARS = 40


def inspect_csv(file_path: str, decimal: Literal[".", ","] | None = None, day_first: bool | None = None) -> dict:
    """Show a CSV file's columns, their types, its number of rows and its first rows.

    Args:
        file_path: Relative to the workspace.
        decimal: The decimal mark, if the notes ask for it.
        day_first: Whether 01/02/2026 is the first of February, if the notes ask.
    """
    table = read_table(file_path, decimal, day_first)
    frame = table.frame
    return {
        "rows": len(frame),
        "columns": [{"name": name, "type": _kind(frame[name]), "missing": frame[name].isna().sum()} for name in frame],
        "first_rows": [[_cell(value) for value in row] for row in frame.head(5).itertuples(index=False)],
        "notes": table.notes + list(table.doubts.values()),
    }


def get_column_stats(
    file_path: str, column: str, decimal: Literal[".", ","] | None = None, day_first: bool | None = None
) -> dict:
    """Summarise one column: sum, mean, spread and quartiles for numbers, range for dates, top values for text.

    Args:
        file_path: Relative to the workspace.
        column: A name that inspect_csv gave.
    """
    table = read_table(file_path, decimal, day_first)
    values = table.column(column)
    stats = {"column": values.name, "type": _kind(values), "count": values.count(), "missing": values.isna().sum()}
    if stats["type"] == "number":
        figures = {"sum": values.sum(), **values.describe().drop("count").rename({"50%": "median"})}
        stats |= {name: _cell(figure) for name, figure in figures.items()}
    elif stats["type"] == "date":
        stats |= {"min": _cell(values.min()), "max": _cell(values.max())}
    else:
        stats |= {"distinct": values.nunique(), "commonest": values.value_counts().head(10).to_dict()}
    return stats | ({"notes": table.notes} if table.notes else {})


def plot_chart(
    file_path: str,
    x: str,
    y: str | None = None,
    kind: Literal["bar", "line", "scatter", "histogram"] = "bar",
    title: str = "",
    output_path: str = "chart.png",
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
) -> dict:
    """Plot a chart and save it as an image. Bars and lines add up y over the rows that share an x.

    Args:
        file_path: Relative to the workspace.
        x: The column along the bottom.
        y: A column of numbers. Without it, rows are counted.
        output_path: Where to save the chart.
    """
    table = read_table(file_path, decimal, day_first)
    across = table.numbers(x) if kind == "histogram" else table.column(x)
    heights = table.numbers(y) if y else None
    notes = list(table.notes)
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    try:
        if kind == "histogram":
            axes.hist(across.dropna(), bins="sturges", edgecolor="white")
        elif kind == "scatter":
            if heights is None:
                raise ValueError("A scatter chart needs y.")
            known = across.notna() & heights.notna()
            axes.scatter(across[known], heights[known])
        else:
            groups = (across if heights is None else heights).groupby(across, sort=_kind(across) != "text")
            notes += _draw_totals(axes, groups.size() if heights is None else groups.sum(min_count=1), kind)
        axes.set_xlabel(across.name, parse_math=False)
        axes.set_ylabel("rows" if heights is None or kind == "histogram" else heights.name, parse_math=False)
        axes.set_title(title, parse_math=False)
        figure.autofmt_xdate()
        target = Path(output_path if Path(output_path).suffix else f"{output_path}.png")
        target.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(target, dpi=110)
    finally:
        plt.close(figure)
    return {"chart": str(target), "notes": notes}


def _draw_totals(axes: plt.Axes, totals: pd.Series, kind: str) -> list[str]:
    if kind == "line":
        axes.plot(totals.index, totals.to_numpy(), marker="o" if len(totals) < 50 else None)
        return []
    shown = totals if len(totals) <= _MOST_BARS else totals.nlargest(_MOST_BARS)
    axes.bar(range(len(shown)), shown.to_numpy())
    axes.set_xticks(range(len(shown)), [str(_cell(label)) for label in shown.index], parse_math=False)
    return [f"Only the largest {_MOST_BARS} of {len(totals)} bars are shown."] if len(shown) < len(totals) else []


def _kind(values: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(values):
        return "date"
    return "number" if pd.api.types.is_numeric_dtype(values) else "text"


def _cell(value: object) -> object:
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.12g}")
    return value
