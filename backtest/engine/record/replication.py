"""What a run records so that it can be computed again."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from backtest.core.invocation import HIDDEN, current_command, is_secret, without_secrets
from backtest.core.options import Options
from backtest.data.panel import Panel
from backtest.engine.job import Job
from backtest.engine.settings import Execution, files_read
from backtest.strategies.strategy import Strategy


def replication_of(panel: Panel, job: Job, plugins: Iterable[Path]) -> dict[str, Any]:
    """The key `replication` of run.json. It reads the files, so it is made before they can change under a long run."""
    everyone = [one for strategy in job.strategies for one in (strategy, *strategy.members)]
    plugin_files = [path.resolve() for path in plugins]
    modules = [file for one in everyone for file in one.estimator.source_files if file not in plugin_files]
    inputs = [*files_read(job.settings, Execution()), *(file for one in job.strategies for file in one.files)]
    return {
        "command": current_command(),
        "folder": str(Path.cwd()),
        "store": None if panel.folder is None else _short(panel.folder),
        "plugins": hashes_of(plugin_files),
        "modules": hashes_of(modules),
        "inputs": [entry | {"file": _short(Path(entry["file"]))} for entry in hashes_of(inputs)],
        "seeds": {"run": job.settings.seed} | {one.label: one.seed for one in everyone if one.seed is not None},
        "options": Options.as_json(job.settings),
        "strategies": {one.label: _named(one) for one in job.strategies},
    }


def hashes_of(files: Iterable[Path]) -> list[dict[str, str]]:
    """For each distinct file. What is not a regular file, such as a pipe, is left out."""
    return [{"file": str(file), "sha256": sha256_of(file)} for file in dict.fromkeys(files) if file.is_file()]


def sha256_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def public_settings(strategy: Strategy) -> dict[str, str]:
    """Its parameters, defaults included, with any password or token hidden."""
    return {name: HIDDEN if is_secret(name) else without_secrets(value) for name, value in strategy.settings.items()}


def _named(strategy: Strategy) -> dict[str, Any]:
    """`text` is None for a function or an object. `code` has a digest for each plug-in, installed ones included."""
    estimators = [one.estimator for one in (strategy, *strategy.members)]
    return {
        "text": strategy.text and without_secrets(strategy.text),
        "files": sorted({str(file) for one in estimators for file in one.source_files}),
        "code": sorted({one.source for one in estimators if one.source}),
    }


def _short(path: Path) -> str:
    """Relative to the working folder where it lies inside, so that the two can move together."""
    path = path.absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
