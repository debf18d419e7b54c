import runpy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.covariance import OAS

from backtest import estimator, list_strategies, run, weights
from backtest.core.errors import DataError, SettingsError, StrategyFailedWarning
from backtest.sklearn import CovarianceEstimator
from backtest.strategies.naming import choose_strategies
from backtest.strategies.plugins import load_files
from backtest.strategies.registry import collecting
from tests.helpers import ROOT, distance, oracle, oracle_window

EXAMPLES = ROOT / "strategies"
HEADER = "import numpy as np\nfrom backtest import estimator; from backtest.strategies.covariance import Dense\n"


def test_the_worked_examples_run(market):
    files = [EXAMPLES / "blend.py", EXAMPLES / "inverse_volatility.py"]
    sd = run(market, "blend:share=0,sample,inverse-vol,ew", plugins=files, jobs=1).summary["sd"]
    assert sd[0] == pytest.approx(sd[1], rel=1e-9)
    assert sd[2] < sd[3]
    assert list_strategies(files).loc["blend", "parameters"] == "share=0.5"
    assert "blend" not in list_strategies().index


def test_the_scikit_learn_and_skfolio_examples_agree():
    alone, inside = (
        runpy.run_path(str(EXAMPLES / name))["model"] for name in ("precision_matrix.py", "inside_skfolio.py")
    )
    assert inside.weights_ == pytest.approx(alone.precision_.sum(axis=1) / alone.precision_.sum(), abs=1e-4)


def test_our_scikit_learn_estimator_equals_the_backtest(market):
    held = weights(market, "sdnn-fm", top=10, date="2006-12")
    returns = market.returns.loc[:"2006-12", held["asset"]].tail(120).sub(market.factors["RF"], axis=0).dropna()
    model = clone(CovarianceEstimator("sdnn-fm")).fit(returns, factors=market.factors)
    assert model.precision_.sum(axis=1) / model.precision_.sum() == pytest.approx(held["weight"].to_numpy(), abs=1e-9)
    assert (
        distance(CovarianceEstimator("lw").fit(oracle_window(50).returns).covariance_, oracle(50, "lw_identity"))
        < 1e-10
    )
    with pytest.raises(SettingsError, match="needs factors"):
        CovarianceEstimator("ff3f").fit(returns)
    with pytest.raises(DataError, match="each row"):
        CovarianceEstimator("ff3f").fit(returns, factors=market.factors.head(50))


def test_other_libraries_estimators_are_strategies(market):
    choice = {
        "ours": "oas",
        "object": OAS(),
        "path": "sklearn.covariance.OAS:store_precision=false",
        "skfolio": "skfolio.moments.OAS",
    }
    sd = run(market, choice, jobs=1).summary["sd"]
    assert sd.to_numpy() == pytest.approx(sd[0], rel=1e-9)


def test_an_entry_point_is_found_by_name(market, tmp_path, monkeypatch):
    (tmp_path / "published_example.py").write_text(HEADER + "def eye(window):\n    return np.eye(len(window.assets))\n")
    (info := tmp_path / "published_example-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: published-example\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[gmv_backtest.estimators]\nidentity = published_example:eye\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "identity" in list_strategies().index
    sd = run(market, "identity,ew", jobs=1).summary["sd"]
    assert sd[0] == pytest.approx(sd[1])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", r"ZeroDivisionError.*bad\.py, line 5"),
        ("exit(3)", "SystemExit"),
        ("eye * np.nan", "NaN"),
        ("np.eye(2)", r"shape \(2, 2\)"),
        ("None", "returned nothing"),
        ("-eye", "not positive definite"),
        ("eye + np.tri(5)", "not symmetric"),
        ("window.returns.fill(0)", "read-only"),
        ("Dense(np.eye(2))", r"shape \(2, 2\)"),
        ("Dense(eye + np.tri(5))", "not symmetric"),
        ("window.history('monthly', '20y')", "Declare @estimator"),
    ],
)
def test_a_bad_plugin_is_named_and_the_rest_are_kept(market, write, body, message):
    source = HEADER + "@estimator('bad')\ndef bad(window, eye=np.eye(5)):\n"
    source += f"    return eye if window.date != '2006-03' else {body}\n"
    with pytest.warns(StrategyFailedWarning, match=rf"bad failed in 2006-03 \(J = 5, window 120\).*{message}"):
        result = run(market, "bad,ew", top=5, plugins=[write(source, "bad.py")], jobs=1)
    assert list(result.summary["strategy"]) == list(result.weights["strategy"].unique()) == ["ew"]


def test_a_labelled_matrix_may_come_in_any_order(market):
    def reversed_sample(window):
        return pd.DataFrame(window.returns, columns=window.assets).iloc[:, ::-1].cov()

    sd = run(market, [reversed_sample, "sample"], jobs=1).summary["sd"]
    assert sd[0] == pytest.approx(sd[1])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "SyntaxError"),
        ("x = 1", "registers no estimator"),
        (HEADER + "estimator('lw')(len)", "built-in"),
        ("import sys\nsys.exit(0)", "failed to load: SystemExit"),
    ],
)
def test_a_plugin_that_cannot_load_is_refused(market, write, source, message):
    with pytest.raises(SettingsError, match=message):
        run(market, "ew", plugins=[write(source, "broken.py")])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("poat", "Did you mean 'poet'"),
        ("poet:rules=hard", "Did you mean 'rule'"),
        ("poet:k=1.5", "whole number"),
        ("poet:3", "needs a value"),
        ("dnn-fm:dropout=2", "from 0 to 0.9"),
        ("poet:rule=firm", "soft, hard, scad"),
        ("lw,LW", "named twice"),
        ("dcc-nl", "needs daily returns"),
        ("lw:frequency=daily", "needs daily returns"),
        ("lw:frequency=hourly", "monthly, weekly, daily"),
        ("lw:frequency=daily:window=252", "needs a unit"),
        ("lw:window=long", "d, w, m or y"),
        ("=lw", "needs a label"),
    ],
)
def test_a_bad_name_or_parameter_is_explained(market, spec, message):
    with pytest.raises(SettingsError, match=message):
        run(market, spec)


def test_parameters_reach_the_estimator_and_the_record(market):
    result = run(market, "poet:k=2,c=1,dnn-fm:l1=0/0.01:epochs=3", top=5, start="2007-01", jobs=1)
    assert list(result.info["strategies"]) == ["poet:k=2:c=1", "dnn-fm:l1=0/0.01:epochs=3"]
    assert result.info["strategies"]["dnn-fm:l1=0/0.01:epochs=3"]["l1"] == "0.0/0.01"
    with pytest.raises(SettingsError, match="needs a name"):
        estimator(np.cov)


def test_a_plugin_may_hold_objects_and_postponed_annotations(market, write):
    source = f"""from __future__ import annotations
{HEADER}
from sklearn.covariance import OAS
estimator("wrapped")(OAS())

@estimator("typed")
def typed(window: NotImported, ridge: float = 1.0) -> NotImported:
    return np.cov(window.returns.T) + ridge * np.eye(5)
"""
    sd = run(market, "wrapped,oas,typed:ridge=0,sample", top=5, plugins=write(source, "mine.py"), jobs=1).summary["sd"]
    assert [sd[0], sd[2]] == pytest.approx([sd[1], sd[3]])


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
def test_parameters_keep_their_types(write, future):
    source = f"""{future}{HEADER}
from typing import Literal

@estimator("typed")
def typed(window, kind: Literal["EWMA", "SMA"] = "SMA", order: Literal[1, 2] = 1, lags=(1, 2), rate: int | float = 1):
    pass
"""
    (chosen,) = choose_strategies(
        "typed:kind=ewma:order=2:lags=3/4/5:rate=0.5", load_files([write(source, "typed.py")])
    )
    assert chosen.arguments == {"kind": "EWMA", "order": 2, "lags": (3, 4, 5), "rate": 0.5}


def test_labels_and_common_parameters(write):
    source = f"{HEADER}from pathlib import Path\n@estimator('own')\n"
    source += "def own(w, window=3, base='ew', file: Path | None = None): pass"
    text = r"SF 1y=sf-nl-lw:window=252d:frequency=daily,poet:k=2,seed=4,B=lw,own:window=5,base=lw,own:file=C:\x.npz"
    chosen = choose_strategies(text, load_files([write(source, "own.py")]))
    assert [one.label for one in chosen][:4] == ["SF 1y", "poet:k=2:seed=4", "B", "own:window=5:base=lw"]
    assert (chosen[0].window, chosen[0].frequency, chosen[1].seed) == ("252d", "daily", 4)
    assert (chosen[3].window, chosen[3].arguments) == (None, {"window": 5, "base": "lw"})
    assert str(chosen[4].files[0]).endswith(r"C:\x.npz")


def test_a_strategys_own_window_and_seed_equal_the_runs(market):
    options = {"top": 6, "start": "2007-01", "jobs": 1}
    own = run(market, "dnn-fm:window=60:seed=2:epochs=5,dnn-fm:epochs=5", **options).summary["sd"]
    assert own[0] == run(market, "dnn-fm:epochs=5", window=60, min_history=120, seed=2, **options).summary["sd"][0]
    assert own[0] != own[1]


def test_company_changes_no_strategys_inputs(market):
    @dataclass(frozen=True)
    class Means:
        def fit(self, windows, device):
            seen.append(("fit", windows[0].factors is None))
            return [np.broadcast_to(window.returns.mean(axis=0), window.returns.shape) for window in windows]

    def spy(window):
        seen.append((window.factors is None, window.fitted.shape, window.daily, list(window.attributes)))
        return np.eye(5)

    with collecting() as found:
        estimator("spy", fit=Means())(spy)
    logs = []
    for others in ([], ["ff3f"]):
        seen = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("backtest.engine.prepare.preparation.plugins.load_files", lambda files: found)
            run(market, ["spy", *others], top=5, start="2007-06", jobs=1)
        logs.append(seen)
    assert logs[0] == logs[1] == [("fit", True), *[(True, (120, 5), None, ["mcap"])] * 2]
