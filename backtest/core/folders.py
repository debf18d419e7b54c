"""Output folders that change all at once or not at all.

New files are written to `.work/staged`. Renaming that folder to `.work/commit` is the commit point:
whoever next opens the output moves any files still there into place. Files that the manifest does not
list belong to the user and are left alone.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from backtest.core.errors import OutputError

WORK = ".work"
FORMAT_VERSIONS = {"store": 1, "run": 1, "report": 1, "simulation": 1, "study": 1}


class Output:
    """A locked folder. Write under `staged`, then `commit`."""

    def __init__(self, path: Path, kind: str, overwrite: bool) -> None:
        self.path, self.kind, self.overwrite = path, kind, overwrite
        self.work = path / WORK
        self.staged = self.work / "staged"

    def commit(self, manifest: Mapping[str, Any]) -> None:
        files = _files_under(self.staged)
        taken = [name for name in files if (self.path / name).exists()]
        if taken and not self.overwrite:
            raise OutputError(f"{self.path / taken[0]} exists. Choose another --out, or pass --overwrite.")
        content = {"format_version": FORMAT_VERSIONS[self.kind], **manifest, "files": files}
        (self.staged / f"{self.kind}.json").write_text(
            json.dumps(content, indent=1, default=lambda number: number.item()) + "\n", "utf-8"
        )
        with _publishing(self.path):
            self.staged.rename(self.work / "commit")
            _roll_forward(self.path)


@contextmanager
def output_folder(path: str | Path, kind: str, overwrite: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Output]:
    """Lock a folder for writing. It is refused at once if it is in use or holds finished output."""
    output = Output(Path(path), kind, overwrite)
    if output.path.is_file():
        raise OutputError(f"{path} is a file. --out needs a folder.")
    is_new = not output.path.exists()
    output.work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output.work / "lock").acquire(timeout=0)
    except Timeout:
        raise OutputError(f"Another process is writing to {path}. Wait, or choose another --out.") from None
    try:
        with lock:
            _finish_commit(output.path)
            if (output.path / f"{kind}.json").exists() and not overwrite:
                reuse = "" if kind in ("store", "report") else " (work that still applies is reused)"
                raise OutputError(f"{path} already holds a {kind}. Choose another --out, or pass --overwrite{reuse}.")
            shutil.rmtree(output.staged, ignore_errors=True)
            output.staged.mkdir()
            try:
                yield output
            finally:
                shutil.rmtree(output.staged, ignore_errors=True)
                if is_new and _files_under(output.path) == [f"{WORK}/lock"]:
                    shutil.rmtree(output.path, ignore_errors=True)
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(output.path):
            raise
        raise write_failure(path, error) from error


def write_failure(path: str | Path, error: Exception) -> OutputError:
    return OutputError(f"Cannot write to {path}: {error}. Mend that, then repeat the command to go on.")


def read_manifest(path: str | Path, kind: str) -> dict[str, Any]:
    """The manifest of a saved folder, after checking that this release can read it."""
    folder = Path(path)
    _finish_commit(folder)
    file = folder / f"{kind}.json"
    if not file.is_file():
        maker = "data import" if kind == "store" else "run"
        raise OutputError(f"{path} is not a {kind}: it has no {file.name}. Make one with `backtest {maker}`.")
    try:
        manifest: dict[str, Any] = json.loads(file.read_text("utf-8"))
        is_newer = manifest["format_version"] > FORMAT_VERSIONS[kind]
        missing = [name for name in manifest["files"] if not (folder / name).exists()]
    except (ValueError, KeyError, TypeError) as error:
        raise OutputError(f"{file} is damaged ({error}). Make the {kind} again.") from error
    if is_newer:
        raise OutputError(f"{path} was saved by a newer gmv-backtest. Upgrade to open it.")
    if lost := [name for name in missing if name.endswith(".parquet")]:
        raise OutputError(f"{path} has lost {lost[0]}. Make the {kind} again.")
    return manifest


@contextmanager
def output_file(path: str | Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is written."""
    target = Path(path)
    refuse_existing(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists. Choose another --out, or pass --overwrite.")


def _files_under(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def _publishing(folder: Path) -> FileLock:
    return FileLock(folder / WORK / "commit.lock")


def _finish_commit(folder: Path) -> None:
    if (folder / WORK / "commit").exists():
        with _publishing(folder):
            _roll_forward(folder)


def _roll_forward(folder: Path) -> None:
    commit = folder / WORK / "commit"
    manifests = [f"{kind}.json" for kind in FORMAT_VERSIONS if (commit / f"{kind}.json").exists()]
    for name in manifests:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            old, new = (set(json.loads((at / name).read_text("utf-8"))["files"]) for at in (folder, commit))
            for stale in (old - new) & set(_files_under(folder)):
                (folder / stale).unlink()
    for name in sorted(_files_under(commit), key=manifests.__contains__):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (commit / name).replace(folder / name)
    shutil.rmtree(commit, ignore_errors=True)
