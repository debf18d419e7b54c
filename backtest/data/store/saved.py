"""A store on disk: write one, or read its parts on demand."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import OutputError
from backtest.core.output.folders import Output, read_manifest, verify_file
from backtest.core.time.months import month_name
from backtest.core.time.spans import Frequency
from backtest.data.fields import saved_in
from backtest.data.store import files
from backtest.data.store.attributes import Attributes
from backtest.data.store.contents import Contents, Tail, no_factors
from backtest.data.store.rows import Rows, name_array


def save(contents: Contents, data_hash: str, output: Output) -> None:
    """Bars have a file of their own, so that a run without them neither reads nor verifies them."""
    folder = output.staged
    tables = {files.MONTHLY: contents.monthly}
    if contents.fine is not None:
        tables[files.rows_file(contents.finest)] = contents.fine.only(saved_in("fine"))
        if contents.columns("bars"):
            tables[files.BARS] = contents.fine.only(saved_in("bars"))
    tables |= {files.tail_file(kind): tail for kind, tail in contents.tails.items() if len(tail)}
    with ThreadPoolExecutor() as writers:
        list(writers.map(files.write_rows, tables.values(), [folder / name for name in tables]))
    files.write_factors(contents.factors, folder / files.FACTORS)
    if not contents.fine_factors.empty:
        files.write_factors(contents.fine_factors, folder / files.FINE_FACTORS)
    if contents.attributes.names:
        files.write_attributes(contents.attributes, folder / files.ATTRIBUTES)
    output.commit(
        {
            "data_hash": data_hash,
            "months": [month_name(contents.monthly.time.min()), month_name(contents.monthly.time.max())],
            "columns": contents.columns("monthly"),
            "fine_columns": contents.columns("fine"),
            "bar_columns": contents.columns("bars"),
            "provenance": vars(contents.provenance),
            "assets": list(contents.monthly.names),
        }
    )


class SavedStore:
    """Each file is verified before it is first read, and a store that was replaced meanwhile is refused."""

    def __init__(self, path: str | Path) -> None:
        self.folder = Path(path).absolute()
        self.manifest: dict[str, Any] = read_manifest(path, "store")
        self.names = name_array(self.manifest["assets"])
        self._verified: set[str] = set()

    def _has(self, file: str) -> bool:
        return file in self.manifest["files"]

    @property
    def finest(self) -> Frequency:
        if self._has(files.rows_file("daily")):
            return "daily"
        return "weekly" if self._has(files.rows_file("weekly")) else "monthly"

    @contextmanager
    def _reading(self, file: str) -> Iterator[Path]:
        try:
            if file not in self._verified:
                verify_file(self.folder, "store", file)
                self._verified.add(file)
            yield self.folder / file
        finally:
            if read_manifest(self.folder, "store")["data_hash"] != self.manifest["data_hash"]:
                raise OutputError(f"{self.folder} was replaced while it was in use. Open it again.")

    def rows(self, file: str, columns: list[str], first: int, last: int, wanted: Flags | None) -> Rows:
        """From time `first` to `last`, for a mask of `wanted` assets."""
        with self._reading(file) as path:
            return files.read_rows(path, self.names, columns, first, last, wanted)

    def day_counts(self) -> tuple[Ints, Ints]:
        with self._reading(files.rows_file(self.finest)) as path:
            return files.read_day_counts(path)

    def factors(self, file: str) -> pd.DataFrame:
        if not self._has(file):
            return no_factors()
        with self._reading(file) as path:
            return files.read_factors(path)

    def attributes(self) -> Attributes:
        if not self._has(files.ATTRIBUTES):
            return Attributes()
        with self._reading(files.ATTRIBUTES) as path:
            return files.read_attributes(path, self.names)

    def tails(self) -> dict[Tail, Rows]:
        tails = {}
        for kind in get_args(Tail):
            if self._has(files.tail_file(kind)):
                with self._reading(files.tail_file(kind)) as path:
                    tails[kind] = files.read_tail(path)
        return tails
