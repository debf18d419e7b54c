"""The `backtest train` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.training.options import TrainingOptions


@with_options(TrainingOptions)
def train(
    store: opt.Store,
    until: Annotated[str, Option(metavar="DATE", help="The cut-off, such as 2009-12. No later return is used.")],
    out: Annotated[Path, Option(metavar="FILE", help="The weights to write, such as mine.npz.")],
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """Train or fine-tune the learned estimator on a store. Repeat an interrupted command to resume it."""
    backtest.train(store, until=until, out=out, overwrite=overwrite, progress=True, **options)
    opt.say(f"Saved the weights. Use them after {until} with -s learned:model={out}")
