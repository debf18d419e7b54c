import subprocess
import sys
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import pytest

import backtest
from backtest.core.options import Between, Fraction, Reading, Unsuitable, convert
from backtest.core.time.spans import Span

SMALL = backtest.synthetic_market(5, 130, churn=0)
GIVEN = Reading()
TYPED = Reading(separator="/", is_typed=True, folder=Path("/home"))


@pytest.mark.parametrize(
    ("value", "kind", "reading", "expected"),
    [
        ("8%", Fraction, GIVEN, 0.08),
        (" 0.7 % ", Fraction | None, GIVEN, 0.007),
        ("0.08", Fraction, GIVEN, 0.08),
        (np.int64(3), int, GIVEN, 3),
        (np.float32(0.5), float, GIVEN, 0.5),
        (3, float, GIVEN, 3.0),
        (np.True_, bool, GIVEN, True),
        ("50, 100 200", tuple[int, ...], GIVEN, (50, 100, 200)),
        (np.array([1, 2]), tuple[int, ...], GIVEN, (1, 2)),
        ("a, b", tuple[str, ...], GIVEN, ("a", "b")),
        ([10107, "b"], Path | tuple[str, ...], GIVEN, ("10107", "b")),
        ("a,b.csv", tuple[Path, ...], GIVEN, (Path("a,b.csv"),)),
        (date(2020, 1, 31), str, GIVEN, "2020-01-31"),
        ("Daily", Literal["daily", "weekly"], GIVEN, "daily"),
        (60, Span | None, GIVEN, Span(60, "m")),
        (["a=x=1.csv"], Mapping[str, Path], GIVEN, {"a": Path("x=1.csv")}),
        ("none", str | None, GIVEN, "none"),
        ("None", str | None, TYPED, None),
        ("off", bool, TYPED, False),
        ("1/2", list[int], TYPED, [1, 2]),
        ("1/x", tuple[float, str], TYPED, (1.0, "x")),
        ("3", str | int, TYPED, 3),
        ("2", Literal[1, 2], TYPED, 2),
        ("x.npz", Path, TYPED, Path("/home/x.npz")),
        ("1.0", Any, TYPED, 1.0),
        ("1", Any, TYPED, 1),
        ("t", Any, TYPED, "t"),
        ("nan", Any, TYPED, "nan"),
        ("true", Any, TYPED, True),
    ],
)
def test_a_value_takes_its_type(value, kind, reading, expected):
    assert repr(convert(value, kind, reading)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "kind", "allowed"),
    [
        ("8%", float, "a number"),
        ("8%%", Fraction, "a number, such as 0.08 or 8%"),
        ("nan%", Fraction, "a number, such as 0.08 or 8%"),
        ("200%", Annotated[Fraction, Between(0, 1)], "a number from 0 to 1, such as 0.08 or 8%"),
        (float("inf"), float, "a number"),
        (True, int, "a whole number"),
        (2.5, Annotated[int, Between(0)], "a whole number that is not negative"),
        ("no", bool, "true or false"),
        ("0,5", tuple[Annotated[int, Between(1)], ...], "whole numbers of at least 1"),
        (2**32, Annotated[int, Between(1, 2**32 - 1)], "a whole number from 1 to 4,294,967,295"),
        ("x", Literal["a", "b"] | None, "one of a, b"),
        (["a"], str, "text"),
        (["a=1.csv", "a=2.csv"], Mapping[str, Path], "NAME=VALUE pairs, each name once"),
        ("1.csv", Mapping[str, Path], "NAME=VALUE pairs, each name once"),
    ],
)
def test_a_refusal_says_what_is_allowed(value, kind, allowed):
    with pytest.raises(Unsuitable) as refusal:
        convert(value, kind, GIVEN)
    assert str(refusal.value) == allowed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: backtest.run(np.zeros((200, 5))), "data must be a Panel or a DataFrame or a path, not a ndarray"),
        (lambda: backtest.run("store", out=5), "out must be a path, not 5"),
        (lambda: backtest.run("store", overwrite="no"), "overwrite must be true or false"),
        (lambda: backtest.run("store", top=pd.DataFrame({"a": [1]})), "--top must be whole numbers.*a DataFrame"),
        (lambda: backtest.compare(pd.Series([0.1])), "runs must be a Result or"),
        (lambda: backtest.import_data(5), "files must be"),
        (lambda: backtest.import_data(pd.DataFrame({"A": [0.1]})), "use Panel.from_frames"),
        (lambda: backtest.run(SMALL, "lw", limits={"asset": 0.1}), "limits must be a path or a pandas table"),
        (lambda: backtest.run(SMALL, "lw", benchmark=3, objective="tracking-error"), "a path or a pandas table, not 3"),
        (lambda: backtest.run(SMALL, "lw", weights={"mine": [1]}), "must be a path or a pandas table"),
        (lambda: backtest.run(SMALL, "lw", assets="S00001"), "S00001 is an asset. In Python, pass a list"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, message):
    with pytest.raises(backtest.BacktestError, match=message):
        call()


def test_help_and_workers_do_not_import_pydantic():
    code = "import sys, backtest.cli.app, backtest.engine.work.tasks; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
