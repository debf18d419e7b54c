"""How two runs differ: in what went into them, and in their tables."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.engine.record.run_record import RunRecord

COLUMNS = ["table", "strategy", "top", "column", "rows", "first", "largest"]
ONLY_IN_ONE = "(rows that only one has)"
_BOOK = ["strategy", "top"]
_SHOWN_HASH = 8  # characters


def changed_inputs(saved: Mapping[str, Any], fresh: Mapping[str, Any]) -> Iterator[str]:
    """From the two runs' `info`. These may explain a difference, and are not one."""
    if saved["data_hash"] != fresh["data_hash"]:
        yield f"The data has changed: its hash was {_brief(saved['data_hash'])} and is {_brief(fresh['data_hash'])}."
    for name, version in saved["versions"].items():
        if fresh["versions"].get(name, version) != version:
            yield f"{name} was {version} and is {fresh['versions'][name]}."
    if "replication" not in saved:
        return
    before = saved["replication"]
    now = fresh["replication"]
    for kind in ("plugins", "modules", "inputs"):
        known = {entry["sha256"] for entry in before[kind]}
        for entry in now[kind]:
            if entry["sha256"] not in known:
                yield f"{Path(entry['file']).name} is not the file that the run used: its hash has changed."
    for label, named in now["strategies"].items():
        if not named["files"] and named["code"] != before["strategies"].get(label, named)["code"]:
            yield f"The installed code of {label} has changed."


def _brief(digest: str) -> str:
    return digest[:_SHOWN_HASH]


def changed_tables(saved: RunRecord, fresh: RunRecord, left_out: Collection[str], tolerance: float) -> pd.DataFrame:
    """A row of COLUMNS for each column that differs, by table, strategy and size. Only saved tables are compared."""
    rows = []
    for name in saved.table_names:
        before = saved.table(name)
        if "strategy" in before:
            before = before[~before["strategy"].isin(list(left_out))].reset_index(drop=True)
        elif left_out and name == "excluded":  # a strategy's screen may leave assets out
            continue
        now = fresh.table(name) if name in fresh.table_names else before[:0]
        rows += [{"table": name} | row for row in _differences(before, now, tolerance)]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"top": "Int64"})


def _differences(before: pd.DataFrame, now: pd.DataFrame, tolerance: float) -> Iterator[dict[str, Any]]:
    shared = [name for name in before if name in now]
    numbers = [name for name in shared if before[name].dtype.kind == "f"]
    keys = [name for name in shared if name not in numbers]
    both = _side_by_side(before[shared], now[shared], keys)
    is_matched = (both["_merge"] == "both").to_numpy()
    yield from _summaries(both[~is_matched].assign(gap=np.nan), ONLY_IN_ONE)
    for name in numbers:
        old = both[f"{name} before"].to_numpy(float)
        new = both[f"{name} now"].to_numpy(float)
        differs = is_matched & ~np.isclose(new, old, rtol=tolerance, atol=tolerance, equal_nan=True)
        yield from _summaries(both[differs].assign(gap=np.abs(new[differs] - old[differs])), str(name))


def _side_by_side(before: pd.DataFrame, now: pd.DataFrame, keys: list[Any]) -> pd.DataFrame:
    if before[keys].equals(now[keys]):  # as it nearly always is, and a merge of millions of weights is slow
        old = before.drop(columns=keys).add_suffix(" before")
        new = now.drop(columns=keys).add_suffix(" now")
        both = pd.concat([before[keys], old, new], axis=1)
        return both.assign(_merge=pd.Categorical.from_codes(np.zeros(len(both), "int8"), ["both"]))
    numbered = [table.assign(repeat=table.groupby(keys, dropna=False).cumcount()) for table in (before, now)]
    return numbered[0].merge(numbered[1], "outer", [*keys, "repeat"], suffixes=(" before", " now"), indicator=True)


def _summaries(rows: pd.DataFrame, column: str) -> Iterator[dict[str, Any]]:
    rows = rows.assign(**{name: None for name in _BOOK if name not in rows})
    for (strategy, top), own in rows.groupby(_BOOK, dropna=False, sort=False):
        found = {"column": column, "rows": len(own), "first": own["date"].min(), "largest": own["gap"].max()}
        yield {"strategy": strategy, "top": top} | found
