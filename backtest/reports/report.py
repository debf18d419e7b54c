"""The report: figures, tables and a page."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.core.errors import unknown
from backtest.core.folders import output_folder
from backtest.core.spreadsheets import write_csv
from backtest.execution.pool import core_count, execute
from backtest.reports import FORMATS
from backtest.reports.comparison import DRAWS, compare_tracks
from backtest.reports.inference import LEAST_MONTHS
from backtest.reports.layouts import period_tables
from backtest.reports.page import Picture, write_page
from backtest.reports.periods import choose_periods
from backtest.reports.tables import save_tables
from backtest.reports.tracks import Runs, Tracks, load_tracks, size_name

_DEFAULT_PERIODS = ("all", "nber", "crises", "decades")


def report(
    runs: Runs,
    out: str | Path,
    periods: str | Iterable[str] | None = None,
    *,
    baseline: str | None = None,
    costs: Iterable[float] = (),
    draws: int = DRAWS,
    seed: int = 0,
    formats: Iterable[str] = FORMATS,
    jobs: int | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write index.html, comparison.csv, figures/ and tables/ under `out`, and return the comparison.

    Arguments are those of `compare`. The default periods are the whole run, NBER phases, crises and
    decades, and the default baseline is `ew`, or else the first strategy. `formats` are those of the figures.
    """
    with output_folder(out, "report", overwrite) as output:
        comparison = write_report(runs, output.staged, periods, baseline, costs, draws, seed, formats, jobs)
        output.commit({})
    return comparison


def write_report(
    runs: Runs,
    folder: Path,
    periods: str | Iterable[str] | None = None,
    baseline: str | None = None,
    costs: Iterable[float] = (),
    draws: int = DRAWS,
    seed: int = 0,
    formats: Iterable[str] = FORMATS,
    jobs: int | None = None,
) -> pd.DataFrame:
    formats = check_formats(formats)
    tracks = load_tracks(runs)
    chosen = choose_periods(periods or _DEFAULT_PERIODS, tracks.months, skip_empty=not periods)
    baseline = tracks.find(baseline or ("ew" if "ew" in tracks.strategies else tracks.strategies[0]))
    (folder / "figures").mkdir()
    pictures = _pictures(tracks, baseline)
    # The comparison is the longest task and goes first. The heat maps, which need it, are drawn with it.
    shared = tracks, (folder.absolute() / "figures", formats | {"svg"}), (chosen, baseline, list(costs), draws, seed)
    tasks = [None, *(picture for picture in pictures if picture.method != "heat_map")]
    with closing(execute(_work, shared, tasks, min(core_count(jobs), 4))) as results:
        comparison = dict(results)[0]
    write_csv(comparison, folder / "comparison.csv")
    save_tables(period_tables(comparison, tracks.costs, baseline, tracks.caveats), folder / "tables")
    write_page(folder, tracks, comparison, baseline, pictures)
    for embedded in () if "svg" in formats else list(folder.glob("figures/*.svg")):
        embedded.unlink()
    return comparison


def check_formats(formats: Iterable[str]) -> set[str]:
    chosen = {name.lower() for name in (formats.split(",") if isinstance(formats, str) else formats) or ()}
    for name in chosen - set(FORMATS):
        raise unknown("figure format", name, FORMATS)
    return chosen


def _work(shared: Any, picture: Picture | None) -> pd.DataFrame | None:
    tracks, target, arguments = shared
    if picture:
        _draw(tracks, target, picture)
        return None
    comparison = compare_tracks(tracks, *arguments)
    for heat_map in _pictures(tracks, arguments[1]):
        if heat_map.method == "heat_map":
            _draw(tracks, target, heat_map, comparison)
    return comparison


def _draw(tracks: Tracks, target: tuple[Path, set[str]], picture: Picture, *more: Any) -> None:
    from backtest.reports.figures import Painter
    from backtest.reports.style import journal_style, save

    painter, (folder, formats) = Painter(tracks), target
    with journal_style():
        figure = getattr(painter, picture.method)(*picture.arguments, *more)
        save(figure, folder / picture.name, painter.footnote, sorted(formats))


def _pictures(tracks: Tracks, baseline: str) -> list[Picture]:
    pictures = [
        Picture("cumulative-sd", "Annual SD of all returns up to each date.", "cumulative_sd"),
        Picture(
            "cumulative-sd-four-panels",
            "The same in the paper's form: two samples, smallest and largest size.",
            "four_panels",
        ),
        Picture("rolling-sd", "Annual SD over a moving window.", "rolling_sd"),
    ]
    for top, group in tracks.by_size.items():
        suffix, size = f"-{top}" if top else "", size_name(top)
        if baseline in group and len(group) > 1 and len(tracks.months) > LEAST_MONTHS:
            caption = f"SD relative to {baseline}. A band that lies below 1 marks lower risk."
            pictures.append(Picture(f"relative-sd{suffix}", caption, "relative_sd", (top, baseline), size))
        pictures.append(
            Picture(
                f"heat-map{suffix}",
                "SD by strategy and period. The lowest is bold.",
                "heat_map",
                (top,),
                size,
            )
        )
        pictures.append(
            Picture(f"wealth{suffix}", "Wealth and drawdown, risk-free return included.", "wealth", (top,), size)
        )
    return [
        *pictures,
        Picture("sd-turnover", "Risk against trading. Lower left is best.", "sd_against_turnover"),
        Picture("sharpe-cost", "Net Sharpe ratio of the same trades at other costs.", "sharpe_against_cost"),
        Picture("exposure", "Gross exposure: 1 means no short positions.", "exposure"),
    ]
