"""`run`: a backtest, saved with its figure."""

import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from backtest.api.result import Result
from backtest.core.errors import StrategyFailedWarning
from backtest.core.options import takes
from backtest.core.output.folders import output_folder
from backtest.data.panel import PanelSource, as_panel
from backtest.engine.backtest import backtest
from backtest.engine.settings import Execution, Settings, files_read
from backtest.strategies.naming import StrategyChoice

_FIGURE = "cumulative-sd.png"


@takes(Settings, Execution)
def run(
    data: PanelSource,
    strategies: StrategyChoice | None = None,
    *,
    out: str | Path | None = None,
    figure: bool = True,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Roll a window over the data, and hold each strategy's portfolio out of sample.

    A strategy that fails is left out, with a warning, and named in `Result.failures`.

    Args:
        data: a `Panel`, the path of a store, or a DataFrame of total returns.
        strategies: names such as 'ew,poet:k=3', functions or scikit-learn estimators, in a list or by
            label in a dict. By default the paper's eight and those of `plugins`.
        out: a folder for the run's files, which also makes the run resumable.
        figure: with `out`, also save the cumulative-SD figure.
    """
    settings = Settings.among(options)
    execution = Execution.among(options)
    inputs = files_read(settings, execution)
    with nullcontext() if out is None else output_folder(out, "run", overwrite, inputs) as output:
        if output and figure:
            output.claim([_FIGURE])
        work = output.work if output else None
        result = Result.like(backtest(as_panel(data), strategies, settings, execution, work=work, progress=progress))
        if output and figure:
            from backtest.reports.figures.painter import save_main_figure

            save_main_figure(result, output.staged)
        if output:
            result.commit_to(output)
    for message in result.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=3)
    return result
