"""The table behind `backtest strategies`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from backtest.core.errors import SettingsError
from backtest.strategies import plugins
from backtest.strategies.parameters import spell
from backtest.strategies.registry import Estimator, combinations, registered

if TYPE_CHECKING:
    import pandas as pd


def describe_strategies(plugin_files: Iterable[str | Path] = ()) -> list[dict[str, str]]:
    entries = registered() | combinations() | plugins.load_files(plugin_files)
    for name in plugins.published_names():
        try:
            entries.setdefault(name, plugins.load_published(name))
        except SettingsError as error:
            entries.setdefault(name, Estimator(name, lambda window: None, str(error)))
    return [
        {
            "name": name,
            "summary": entry.summary,
            "needs": ", ".join(entry.needs),
            "parameters": " ".join(f"{key}={spell(one.default)}" for key, one in entry.parameters.items()),
            "citation": entry.citation,
        }
        for name, entry in entries.items()
    ]


def list_strategies(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """Every strategy by name, with what it needs, its parameters and its citation."""
    import pandas as pd

    return pd.DataFrame(describe_strategies(plugins)).set_index("name")
