"""Output folders that change all at once or not at all.

New files are written to `.work/staged`. Renaming that folder to `.work/commit` is the commit point:
whoever next opens the output moves any files still there into place. Files that the manifest does not
list belong to the user, and are never replaced or removed.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from backtest.core.errors import OutputError
from backtest.core.output import checksums
from backtest.core.output.manifests import KINDS, WRITER, own_manifest, owner_of

WORK = ".work"


class Output:
    """A locked folder. Write under `staged`, then `commit`."""

    def __init__(self, path: Path, kind: str, inputs: Iterable[str | Path]) -> None:
        self.path = path
        self.kind = kind
        self.inputs = [Path(one) for one in inputs]
        self.work = path / WORK
        self.staged = self.work / "staged"

    def claim(self, names: Iterable[str]) -> None:
        """Refuse to go on if writing these files would cost the user one: their own, or an input."""
        manifest = own_manifest(self.path, self.kind)
        ours = {*manifest["files"], f"{self.kind}.json"} if manifest else set()
        for name in sorted({*names, *ours}):
            file = self.path / name
            if os.path.lexists(file) and self._is_input(file):
                raise OutputError(f"{file} is an input, and would be replaced. Choose another --out.")
            if os.path.lexists(file) and (name not in ours or file.is_dir()):
                raise OutputError(
                    f"{file} exists and is not part of a {self.kind} that we wrote here, so even --overwrite "
                    "leaves it alone. Move it, or choose another --out."
                )
            for parent in Path(name).parents:
                if (self.path / parent).is_file():
                    raise OutputError(f"{self.path / parent} is in a folder's way. Move it, or choose another --out.")

    def _is_input(self, file: Path) -> bool:
        """A store or run that is read may share its folder with other output. A folder of data may not."""
        home = self.path.resolve()
        folders = [one.resolve() for one in self.inputs if one.is_dir()]
        read_whole = [one for one in folders if home in one.parents or (one == home and self.kind == "store")]
        return _is_among(file, self.inputs) or any(one in file.resolve().parents for one in read_whole)

    def commit(self, manifest: Mapping[str, Any]) -> None:
        """Put the staged files in place, with a manifest that lists them."""
        files = _files_under(self.staged)
        self.claim([*files, f"{self.kind}.json"])
        content = {"format_version": KINDS[self.kind].version, "writer": WRITER, **manifest, "files": files}
        content = json.loads(json.dumps(content, default=lambda number: number.item()))  # as it will be read back
        if KINDS[self.kind].has_checksums:
            content[checksums.OF_FILES] = {name: checksums.of_file(self.staged / name) for name in files}
            content[checksums.OF_MANIFEST] = checksums.of_manifest(content)
        (self.staged / f"{self.kind}.json").write_text(json.dumps(content, indent=1) + "\n", "utf-8")
        with _publishing(self.path):
            self.staged.rename(self.work / "commit")
            _roll_forward(self.path)


@contextmanager
def output_folder(path: str | Path, kind: str, overwrite: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Output]:
    """Lock a folder for writing. It is refused at once if it is in use, or if a file would be lost.

    `overwrite` allows earlier output of the same kind to be replaced, unless it is among the `inputs`.
    """
    output = Output(Path(path), kind, inputs)
    if output.path.is_file():
        raise OutputError(f"{path} is a file. --out needs a folder.")
    is_new = not output.path.exists()
    is_unused = not output.work.exists()
    output.work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output.work / "lock").acquire(timeout=0)
    except Timeout:
        raise OutputError(f"Another process is writing to {path}. Wait, or choose another --out.") from None
    try:
        with lock:
            try:
                _finish_commit(output.path)
                if own_manifest(output.path, kind) and not overwrite:
                    reuse = "" if kind in ("store", "report") else " (work that still applies is reused)"
                    raise OutputError(
                        f"{path} already holds a {kind}. Choose another --out, or pass --overwrite{reuse}."
                    )
                output.claim([f"{kind}.json", *KINDS[kind].names])
                shutil.rmtree(output.staged, ignore_errors=True)
                output.staged.mkdir()
                yield output
            finally:
                shutil.rmtree(output.staged, ignore_errors=True)
                if is_unused and _files_under(output.work) == ["lock"]:
                    shutil.rmtree(output.work, ignore_errors=True)
                if is_new and not _files_under(output.path):
                    shutil.rmtree(output.path, ignore_errors=True)
    except OSError as error:
        if error.filename and not Path(error.filename).is_relative_to(output.path):
            raise
        raise write_failure(path, error) from error


def write_failure(path: str | Path, error: Exception) -> OutputError:
    return OutputError(f"Cannot write to {path}: {error}. Mend that, then repeat the command to go on.")


def damaged(file: Path, kind: str, cause: object) -> OutputError:
    """The error for a file of a saved folder that is not as we wrote it."""
    return OutputError(
        f"{file} is damaged ({cause}). Restore it from a copy, or make the {kind} again in a new folder."
    )


def read_manifest(path: str | Path, kind: str) -> dict[str, Any]:
    """The manifest of a saved folder, after checking that it is whole and that this release can read it."""
    manifest = _checked_manifest(path, kind)
    return {key: value for key, value in manifest.items() if key not in (checksums.OF_FILES, checksums.OF_MANIFEST)}


def verify_file(folder: Path, kind: str, name: str) -> None:
    """Refuse a file of a saved folder that has changed since it was written. Formats 1 and 2 cannot tell."""
    expected = _checked_manifest(folder, kind).get(checksums.OF_FILES, {}).get(name)
    if expected is None:
        return
    try:
        found = checksums.of_file(folder / name)
    except OSError as error:
        raise damaged(folder / name, kind, error) from error
    if found != expected:
        raise damaged(folder / name, kind, "it has changed since it was saved")


def _checked_manifest(path: str | Path, kind: str) -> dict[str, Any]:
    folder = Path(path)
    _finish_commit(folder)
    file = folder / f"{kind}.json"
    if not file.is_file():
        maker = "data import" if kind == "store" else "run"
        raise OutputError(f"{path} is not a {kind}: it has no {file.name}. Make one with `backtest {maker}`.")
    try:
        manifest: dict[str, Any] = json.loads(file.read_text("utf-8"))
        is_newer = manifest["format_version"] > KINDS[kind].version
        lost = [name for name in manifest["files"] if name.endswith(".parquet") and not (folder / name).exists()]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(file, kind, error) from error
    if is_newer:
        raise OutputError(f"{file} says that it was saved by a newer gmv-backtest. Upgrade to open it.")
    if not checksums.is_whole(manifest):
        raise damaged(file, kind, "it has changed since it was saved")
    if lost:
        raise OutputError(f"{path} has lost {lost[0]}. Make the {kind} again.")
    return manifest


@contextmanager
def output_file(path: str | Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is written."""
    target = Path(path)
    refuse_existing(target, overwrite, inputs)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def refuse_existing(path: Path, overwrite: bool, inputs: Iterable[str | Path] = ()) -> None:
    """A single file may replace only the one that the user names, and never an input or part of saved output."""
    if not path.exists():
        return
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Give the name of a file to write.")
    if _is_among(path, inputs):
        raise OutputError(f"{path} is an input, and would be replaced. Choose another name.")
    owner = owner_of(path)
    if owner:
        kind, folder = owner
        raise OutputError(f"{path} is part of the {kind} in {folder}. Choose another name.")
    if not overwrite:
        raise OutputError(f"{path} exists. Choose another --out, or pass --overwrite.")


def _is_among(file: Path, others: Iterable[str | Path]) -> bool:
    return file.exists() and any(os.path.exists(other) and file.samefile(other) for other in others)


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
    manifests = [f"{kind}.json" for kind in KINDS]
    for kind in KINDS:
        old = own_manifest(folder, kind)
        new = own_manifest(commit, kind)
        if old and new:
            for stale in set(old["files"]) - set(new["files"]):
                if (folder / stale).resolve().is_relative_to(folder.resolve()):
                    (folder / stale).unlink(missing_ok=True)
    for name in sorted(_files_under(commit), key=manifests.__contains__):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (commit / name).replace(folder / name)
    shutil.rmtree(commit, ignore_errors=True)
