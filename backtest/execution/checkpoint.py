"""Finished pieces of a job, saved as they complete under a digest of everything they depend on."""

import json
import sqlite3
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from backtest.core.digests import digest
from backtest.core.errors import OutputError
from backtest.core.output.folders import write_failure
from backtest.execution.fingerprint import code_fingerprint

Piece = dict[str, Any]  # one saved result, as plain arrays by name
Key = TypeVar("Key", bound=Hashable)

_PLAIN_KINDS = "biufcSUMm"  # flags, numbers, text and times: their bytes are their value
_CHECKSUM_BYTES = 4


class Checkpoint:
    """Named arrays by key. A key is told apart by its repr. Without a database it keeps nothing."""

    def __init__(self, database: sqlite3.Connection | None = None) -> None:
        self._database = database

    @property
    def is_kept(self) -> bool:
        return self._database is not None

    def get(self, key: Hashable) -> Piece | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[Key]) -> dict[Key, Piece]:
        """Those of the pieces that are saved. One that fails its checksum is left out, to be computed again."""
        if self._database is None:
            return {}
        wanted = {_full(key): key for key in keys}
        rows = self._database.execute(
            "SELECT key, CAST(arrays AS BLOB) FROM piece WHERE key IN (SELECT value FROM json_each(?))",
            (json.dumps(list(wanted)),),
        )
        return {wanted[name]: _unpack(blob) for name, blob in rows if _is_intact(blob)}

    def put(self, pieces: Mapping[Any, Piece]) -> None:
        """Save all of them or none."""
        if self._database is None:
            return
        with self._database:
            rows = ((_full(key), _pack(piece)) for key, piece in pieces.items())
            self._database.executemany("REPLACE INTO piece VALUES (?, ?)", rows)


@contextmanager
def open_checkpoint(folder: Path | None) -> Iterator[Checkpoint]:
    """The checkpoint in that folder, or else one that keeps nothing."""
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


def _pack(piece: Piece) -> bytes:
    """A checksum, a line of JSON that lists the arrays, and their bytes. `np.savez` takes many times as long."""
    arrays = {name: np.asarray(values) for name, values in piece.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in _PLAIN_KINDS:
            raise TypeError(f"'{name}' holds {array.dtype}, and only plain arrays can be saved")
    contents = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    body = b"".join([contents.encode(), b"\n", *(array.tobytes() for array in arrays.values())])
    return _checksum(body) + body


def _unpack(blob: bytes) -> Piece:
    offset = blob.index(b"\n", _CHECKSUM_BYTES) + 1
    piece = {}
    for name, dtype, shape in json.loads(blob[_CHECKSUM_BYTES:offset].decode()):
        if np.dtype(dtype).kind not in _PLAIN_KINDS:  # NumPy would read the bytes as pointers
            raise sqlite3.DatabaseError(f"'{name}' is not a plain array")
        piece[name] = np.ndarray(shape, dtype, blob, offset).copy()
        offset += piece[name].nbytes
    return piece


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)


def _is_intact(blob: bytes | None) -> bool:
    return blob is not None and blob[:_CHECKSUM_BYTES] == _checksum(memoryview(blob)[_CHECKSUM_BYTES:])
