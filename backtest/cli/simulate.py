"""The `backtest simulate` command."""

from typing import Any

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.engine.settings import Execution
from backtest.simulation.settings import SimulationSettings


@with_options(SimulationSettings, Execution)
def simulate(
    out: opt.OutFolder, strategies: opt.Strategies = None, overwrite: opt.Overwrite = False, **options: Any
) -> None:
    """Run the paper's Monte Carlo study, or your own. Repeat an interrupted command to resume it."""
    from backtest.reports.tables.formats import to_text
    from backtest.simulation.output.files import overview

    simulation = backtest.simulate(strategies or None, out=out, overwrite=overwrite, progress=True, **options)
    print("\n\n".join(map(to_text, overview(simulation))))
    opt.say(f"Saved every cell's tables and figures in {out}.")
    opt.exit_if_failed(simulation.failures)
