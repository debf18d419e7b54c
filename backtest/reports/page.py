"""index.html: one file that works offline."""

import base64
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from backtest.reports.findings import finding
from backtest.reports.layouts import by_size, stars
from backtest.reports.tables import Number, with_best
from backtest.reports.tracks import Tracks, size_name


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    method: str  # of Painter
    arguments: tuple[Any, ...] = ()
    size: str = ""  # set where it shows one size only


def write_page(folder: Path, tracks: Tracks, comparison: pd.DataFrame, baseline: str, pictures: list[Picture]) -> None:
    periods = list(comparison["period"].unique())
    views = [
        {
            "period": periods.index(period),
            "size": size_name(top),
            "basis": "net" if is_net else "gross",
            "finding": finding(group, top, baseline, is_net, tracks.costs),
            "rows": _rows(group, "_net" if is_net else ""),
        }
        for period, rows in comparison.groupby("period", sort=False)
        for top, group in by_size(rows)
        for is_net in (False, True)
    ]
    images = {
        one: base64.b64encode((folder / "figures" / f"{one.name}.svg").read_bytes()).decode() for one in pictures
    }.items()
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(
        files(__package__).joinpath("page.html").read_text("utf-8")
    )
    sizes = [size_name(top) for top in tracks.by_size]
    page = template.render(views=views, periods=periods, sizes=sizes, images=images, tracks=tracks, baseline=baseline)
    (folder / "index.html").write_text(page, "utf-8")


def _rows(group: pd.DataFrame, suffix: str) -> list[dict[str, Any]]:
    group = group.sort_values(f"sd{suffix}")

    def plain(column: str, digits: int) -> list[Number]:
        return [Number(value, digits) for value in group[column]]

    sd, sharpe = (
        with_best(group[f"sd{suffix}"].tolist(), True),
        with_best(group[f"sr{suffix}"].tolist(), False),
    )
    for cells, test in ((sd, "p_sd"), (sharpe, "p_sr")):
        for cell, p in zip(cells, group[f"{test}{suffix}_holm"], strict=True):
            cell.marks = stars(p)
    columns = [
        *(
            sd,
            with_best(group[f"av{suffix}"].tolist(), False),
            sharpe,
            with_best(group["turnover"].tolist(), True),
        ),
        *(
            with_best(group[f"max_drawdown{suffix}"].tolist(), True),
            plain("gross_exposure", 2),
            plain("predicted_sd", 3),
        ),
        *(
            plain(f"p_sd{suffix}", 4),
            plain(f"p_sd{suffix}_holm", 4),
            plain("mcs_p", 3),
            plain("break_even_bps", 0),
        ),
    ]
    bars = (100 * group[f"sd{suffix}"] / group[f"sd{suffix}"].max()).fillna(0).round(1)
    return [
        {"strategy": name, "bar": bar, "cells": cells}
        for name, bar, *cells in zip(group["strategy"], bars, *columns, strict=True)
    ]
