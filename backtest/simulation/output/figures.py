"""A study's plots of error against n."""

from itertools import product
from pathlib import Path

import pandas as pd

from backtest.reports import FORMATS
from backtest.reports.figures.style import Styles, journal_style, panels, save

_LABELS = {
    "function_error": "Function error",
    "covariance_error": "Covariance error",
    "precision_error": "Precision error",
    "gmv_ratio": "GMV variance ratio",
}
_ROW_HEIGHT = 1.6  # inches


def save_figures(rows: pd.DataFrame, strategies: list[str], stem: Path) -> None:
    """From one design's rows of the summary. One figure for each J: a row for each score, and a column for each d."""
    styles = Styles(strategies)
    scores = [score for score in _LABELS if rows[score].notna().any()]
    for assets, sized in rows.groupby("assets"):
        by_factors = list(sized.groupby("factors"))
        across = max(len(by_factors), 2)
        with journal_style():
            figure, all_axes = panels(len(scores) * len(by_factors), _ROW_HEIGHT, across, sharex=True)
            for at, (score, (factors, group)) in enumerate(product(scores, by_factors)):
                axes = all_axes[at]
                for name, line in group.sort_values("n").groupby("strategy"):
                    axes.plot(line["n"], line[f"{score}_median"], **styles[str(name)])
                axes.set_xticks(sorted(group["n"].unique()))
                axes.margins(x=0.06)
                axes.set_title(f"d = {factors}" if factors and at < across else "")
                axes.set_ylabel(_LABELS[score] if at % len(by_factors) == 0 else "")
                axes.set_xlabel("n" if score == "gmv_ratio" else "")
            styles.legend(figure)
            design = sized["design"].iloc[0]
            footnote = f"Design {design}, J = {assets}. Medians of {sized['reps'].max()} replications, after repair."
            save(figure, stem.with_name(f"{stem.name}-assets-{assets}"), footnote, FORMATS)
