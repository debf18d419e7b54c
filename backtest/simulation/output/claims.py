"""The paper's claims about its simulations, put to the test."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from backtest.simulation.results import CELL, Simulation, of_the_paper

_NETWORKS = ("dnn-fm", "sdnn-fm")
_LINEAR = "sfm-poet"
_ERRORS = ("function_error", "covariance_error", "precision_error", "gmv_ratio")
_CELL_BUT_N = ["design", "assets", "factors"]
_CLEAR = 2  # standard errors


def check_claims(simulation: Simulation) -> pd.DataFrame:
    """By claim and design, the cells in which it holds, is reversed, or is within two standard errors.

    Errors have heavy tails, so the comparisons are of mean logarithms. Precision errors count as shares of
    a zero matrix's error, which varies widely from draw to draw.
    """
    table = of_the_paper(simulation.replications).set_index([*CELL, "replication"])
    zero = simulation.draws.set_index(table.index.names)["zero_matrix_error"].reindex(table.index).to_numpy()
    table[["precision_error", "precision_error_unrepaired"]] /= zero[:, None]
    scores = [*_ERRORS, "precision_error_unrepaired"]
    logs = {
        str(name): np.log(group[scores].clip(lower=np.finfo(float).tiny)) for name, group in table.groupby("strategy")
    }
    rows = [
        {
            "claim": claim,
            "design": design,
            "holds": (t < -_CLEAR).sum(),
            "unclear": (~(t.abs() > _CLEAR)).sum(),
            "reversed": (t > _CLEAR).sum(),
        }
        for claim, t_values in _t_values(logs)
        for design, t in t_values.groupby("design")
    ]
    return pd.DataFrame(rows, columns=["claim", "design", "holds", "unclear", "reversed"])


def _t_values(logs: dict[str, pd.DataFrame]) -> Iterator[tuple[str, pd.Series]]:
    """Negative values support the claim."""
    networks = [name for name in _NETWORKS if name in logs]
    for name in networks:
        sizes = logs[name].index.unique("n")
        if len(sizes) == 1:
            continue
        for error in _ERRORS:
            small = logs[name][error].xs(sizes.min(), level="n").groupby(_CELL_BUT_N)
            large = logs[name][error].xs(sizes.max(), level="n").groupby(_CELL_BUT_N)
            change = large.mean() - small.mean()
            yield f"{name}: {_words(error)} falls with n", change / np.hypot(large.sem(), small.sem())
    contests = [(name, _LINEAR, error) for name in networks for error in _ERRORS]
    contests += [("sdnn-fm", "dnn-fm", error) for error in ("precision_error", "precision_error_unrepaired")]
    for winner, loser, error in contests:
        if winner in logs and loser in logs:
            gaps = (logs[winner][error] - logs[loser][error]).dropna().groupby(CELL)
            yield f"{winner} beats {loser} on {_words(error)}", gaps.mean() / gaps.sem()


def _words(score: str) -> str:
    return score.replace("_", " ").replace("gmv", "GMV").replace(" unrepaired", ", unrepaired")
