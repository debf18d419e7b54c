"""The `backtest train` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.training.options import TrainingOptions


@with_options(TrainingOptions)
def train(
    stores: Annotated[list[Path], Argument(metavar="STORE...", help="Folders made by `backtest data import`.")],
    until: Annotated[str, Option(metavar="DATE", help="The cut-off, such as 2009-12. No later return is used.")],
    out: Annotated[Path, Option(metavar="FILE", help="The weights to write, such as mine.npz.")],
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """Train or fine-tune the learned estimator on one store or several. Repeat it to resume."""
    backtest.train(stores, until=until, out=out, overwrite=overwrite, progress=True, **options)
    opt.say(f"Saved the weights. Use them after {until} with -s learned:model={out}")
