"""The JSON file that says what a folder of ours holds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WRITER = "gmv-backtest"


@dataclass(frozen=True)
class OutputKind:
    """A kind of output.

    Attributes:
        marks: keys by which a format 1 manifest, which names no writer, is known to be ours.
        names: files that it always has, so that a clash is found before any work.
        has_checksums: later commands read its numbers, so damage must not pass unseen.
    """

    version: int
    marks: tuple[str, ...]
    names: tuple[str, ...]
    has_checksums: bool = False


_REPORT_FILES = ("index.html", "comparison.csv")
KINDS = {
    "store": OutputKind(3, ("data_hash", "provenance"), ("monthly.parquet", "factors.parquet"), has_checksums=True),
    "run": OutputKind(
        3, ("data_hash", "versions"), ("summary.csv", "returns.parquet", "weights.parquet"), has_checksums=True
    ),
    "report": OutputKind(1, (), _REPORT_FILES),
    "simulation": OutputKind(1, ("cells", "versions"), ("summary.csv",)),
    "study": OutputKind(1, ("study",), _REPORT_FILES),
}
FORMAT_VERSIONS = {name: kind.version for name, kind in KINDS.items()}


def own_manifest(folder: Path, kind: str) -> dict[str, Any] | None:
    """The folder's manifest of that kind, if it has one that we wrote."""
    try:
        content = json.loads((folder / f"{kind}.json").read_text("utf-8"))
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict) or not isinstance(content.get("files"), list):
        return None
    has_marks = all(key in content for key in ("format_version", *KINDS[kind].marks))
    has_names = all(name in content["files"] for name in KINDS[kind].names)
    return content if content.get("writer") == WRITER or (has_marks and has_names) else None


def owner_of(file: Path) -> tuple[str, Path] | None:
    """The kind and folder of the saved output that a file is part of."""
    file = file.resolve()
    for folder in file.parents:
        for kind in KINDS:
            manifest = own_manifest(folder, kind)
            if manifest and file.relative_to(folder).as_posix() in (*manifest["files"], f"{kind}.json"):
                return kind, folder
    return None
