"""The options that say where a backtest's code comes from and where it runs."""

from dataclasses import dataclass, fields
from pathlib import Path

from backtest.core.options import Options, option
from backtest.engine.settings.run import Settings

_GROUP = "Running"


@dataclass(frozen=True, kw_only=True)
class Execution(Options):
    plugins: tuple[Path, ...] = option(
        (),
        "A file that registers your own estimators.",
        metavar="FILE.py",
        flag="--plugin",
        repeatable=True,
        group=_GROUP,
    )
    jobs: int | None = option(None, "Cores to use. By default all.", group=_GROUP)
    scheduler: str | None = option(None, "Send the work to this Dask scheduler.", metavar="ADDRESS", group=_GROUP)


def files_read(settings: Settings, execution: Execution, *others: object) -> list[Path]:
    """The files that these options name, which no output may replace."""
    values = [getattr(settings, one.name) for one in fields(settings)]
    values += settings.given_weights.values()
    named = [value for value in values if isinstance(value, Path)]
    return [*named, *execution.plugins, *(Path(one) for one in others if isinstance(one, str | Path))]
