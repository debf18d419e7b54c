"""From what a run recorded to the arguments that compute it again. No code is run here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backtest.core.errors import SettingsError, unknown
from backtest.core.invocation import HIDDEN
from backtest.core.options.declaration import A_TABLE
from backtest.core.output.manifests import own_manifest
from backtest.data.demo import demo_panel
from backtest.data.panel import Panel
from backtest.engine.record.replication import sha256_of
from backtest.strategies.registry import built_in

Info = Mapping[str, Any]
_DEMO_PACKAGE = "linearmodels."  # begins the source of the data of `backtest demo`


@dataclass
class Recipe:
    """How to compute a run again.

    Attributes:
        folder: where its relative paths start.
        strategies: by label, those that can be computed.
        unchecked: by label, why each of the others cannot.
    """

    folder: Path
    options: dict[str, Any]
    plugins: list[Path] = field(default_factory=list)
    strategies: dict[str, Any] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)


def recipe_of(info: Info, strategies: Mapping[str, Any], plugins: Sequence[Path], options: Info) -> Recipe:
    """`strategies`, `plugins` and `options` are the user's, and stand in for those recorded."""
    record = info.get("replication") or _from_older_run(info)
    strangers = sorted(strategies.keys() - record["strategies"].keys())
    if strangers:
        raise unknown("strategy of this run", strangers[0], record["strategies"])
    recipe = Recipe(_working_folder(record), record["options"] | dict(options), list(plugins))
    _check_options(recipe.options)
    hashes = {entry["file"]: entry["sha256"] for entry in (*record["plugins"], *record["modules"])}
    recorded_plugins = [entry["file"] for entry in record["plugins"]]
    for label, named in record["strategies"].items():
        if label in strategies:
            recipe.strategies[label] = strategies[label]
            continue
        obstacle = _obstacle_in_text(label, named["text"])
        if not obstacle and not plugins:
            obstacle = _obstacle_in_code(named["files"], hashes)
        if obstacle:
            recipe.unchecked[label] = obstacle
            continue
        recipe.strategies[label] = named["text"]
        if not plugins:
            recipe.plugins += [Path(file) for file in named["files"] if file in recorded_plugins]
    recipe.plugins = list(dict.fromkeys(recipe.plugins))
    return recipe


def _obstacle_in_text(label: str, text: str | None) -> str | None:
    remedy = f"In Python, pass it to verify in strategies={{{label!r}: ...}}."
    if text is None:
        return f"the run does not say how to make it. {remedy}"
    return f"it has a secret, which the run does not hold. {remedy}" if HIDDEN in text else None


def _obstacle_in_code(files: list[str], hashes: Mapping[str, str]) -> str | None:
    """Only the very files that the run used are run unasked: in the same place, and with the same content."""
    for name in files:
        file = Path(name)
        if not file.is_file() or file.resolve() != file:
            return f"{file} is not there. Pass the plug-in with --plugin."
        if sha256_of(file) != hashes.get(name):
            return f"{file} has changed since the run, and was not run. To run it as it is, pass it with --plugin."
    return None


def _check_options(options: Info) -> None:
    for name, value in options.items():
        values = value.values() if isinstance(value, dict) else [value]
        if any(isinstance(one, str) and one.startswith(A_TABLE) for one in values):
            raise SettingsError(f"The run holds no copy of the table in `{name}`. In Python, pass it to verify again.")


def _working_folder(record: Info) -> Path:
    """The present one if the run's files are all there, as when a project has moved. Otherwise the run's own."""
    named = [record["store"], *(entry["file"] for entry in record["inputs"])]
    relative = [Path(name) for name in named if name and not Path(name).is_absolute()]
    original = Path(record["folder"])
    is_here = bool(relative) and all(path.exists() for path in relative)
    is_there = original.is_dir() and all((original / path).exists() for path in relative)
    return Path.cwd() if not original.is_dir() or (is_here and not is_there) else original


def _from_older_run(info: Info) -> dict[str, Any]:
    """Formats 1 and 2 have the settings and each strategy's parameters, but not what the files were."""
    options = dict(info["settings"])
    if options.get("limits"):
        options["limits"] = A_TABLE
    strategies: dict[str, Any] = {}
    for label, parameters in info["strategies"].items():
        name = info["estimators"][label]
        text = name + "".join(f":{key}={value}" for key, value in parameters.items())
        strategies[label] = {"text": text if name in built_in() else None, "files": []}
    nothing: dict[str, Any] = {"store": None, "plugins": [], "modules": [], "inputs": []}
    return nothing | {"folder": str(Path.cwd()), "options": options, "strategies": strategies}


def find_data(info: Info, run: Path | None, folder: Path) -> Panel:
    """The store that the run names, or the one that its study saved beside it."""
    if any(str(source.get("file")).startswith(_DEMO_PACKAGE) for source in info["sources"]) and not _store_named(info):
        return demo_panel()
    named = _store_named(info)
    places = [folder / named] if named else []
    if run and not named:
        places += [parent / "store" for parent in run.absolute().parents[:2] if own_manifest(parent, "study")]
    for place in places:
        if (place / "store.json").is_file():
            return Panel.open(place)
    cause = f"The run's store, {places[0]}, is not there" if named else "The run does not say where its data is"
    raise SettingsError(f"{cause}. Pass the store with --store or, in Python, the data as `data`.")


def _store_named(info: Info) -> str | None:
    return info.get("replication", {}).get("store")
