"""Finished pieces of a job, saved as they complete under a digest of everything they depend on."""

import io
import sqlite3
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from backtest.core.digests import digest
from backtest.core.errors import OutputError
from backtest.core.folders import write_failure
from backtest.execution.fingerprint import code_fingerprint

Piece = dict[str, Any]


class Checkpoint:
    """Named arrays by key. Without a database it keeps nothing."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self._database = database

    def get(self, key: object) -> Piece | None:
        if self._database is None:
            return None
        row = self._database.execute("SELECT arrays FROM piece WHERE key = ?", (_full(key),)).fetchone()
        if row is None:
            return None
        try:
            return dict(np.load(io.BytesIO(row[0]), allow_pickle=False))
        except (zipfile.BadZipFile, ValueError, EOFError):
            return None  # it fails its checksum, so it is computed again

    def put(self, pieces: Mapping[Any, Piece]) -> None:
        if self._database is None:
            return
        with self._database:
            for key, piece in pieces.items():
                arrays = io.BytesIO()
                np.savez(arrays, **piece)
                self._database.execute("REPLACE INTO piece VALUES (?, ?)", (_full(key), arrays.getvalue()))


@contextmanager
def open_checkpoint(folder: Path | None) -> Iterator[Checkpoint]:
    if folder is None:
        yield Checkpoint()
        return
    path = folder / "checkpoint.sqlite"
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA synchronous = OFF")  # the journal alone survives a killed process
            database.execute("CREATE TABLE IF NOT EXISTS piece (key TEXT PRIMARY KEY, arrays BLOB)")
            yield Checkpoint(database)
    except sqlite3.OperationalError as error:
        raise write_failure(folder.parent, error) from error
    except sqlite3.DatabaseError as error:
        raise OutputError(f"{path} is damaged ({error}). Delete it and repeat the command.") from error


def _full(key: object) -> str:
    return digest(code_fingerprint(), key)
