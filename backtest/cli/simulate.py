"""The `backtest simulate` command."""

from typing import Annotated

from typer import Option

import backtest
from backtest.cli import options as opt


def simulate(
    out: opt.OutFolder,
    design: Annotated[str | None, Option(metavar="LIST", help="Of 1, 2, 3. By default 1.")] = None,
    n: Annotated[str | None, Option("--n", metavar="LIST", help="Sample sizes. By default 120.")] = None,
    assets: Annotated[str | None, Option(metavar="LIST", help="Values of J. By default 50.")] = None,
    factors: Annotated[str | None, Option(metavar="LIST", help="Values of d. By default 3.")] = None,
    reps: Annotated[int, Option(help="Replications of each cell.")] = 500,
    paper: Annotated[bool, Option("--paper", help="The paper's whole grid, for every list not given.")] = False,
    strategies: opt.Strategies = None,
    seed: opt.Seed = 0,
    plugin: opt.Plugins = None,
    device: opt.Device = "cpu",
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Run the paper's Monte Carlo study. Repeat an interrupted command to resume it."""
    from backtest.reports.tables import to_text
    from backtest.simulation.output import overview

    simulation = backtest.simulate(
        strategies or None, design=opt.numbers(design, int, "--design"), n=opt.numbers(n, int, "--n"),
        assets=opt.numbers(assets, int, "--assets"), factors=opt.numbers(factors, int, "--factors"), reps=reps,
        paper=paper, seed=seed, plugins=plugin or (), device=device, jobs=jobs, scheduler=scheduler, out=out,
        overwrite=overwrite, progress=True,
    )  # fmt: skip
    print("\n\n".join(map(to_text, overview(simulation))))
    opt.say(f"Saved every cell's tables and figures in {out}.")
    opt.exit_if_failed(simulation.failures)
