"""Each job against its fairest peer, in one run.

A serial peer is timed on one core and its time divided by the number of cores, as if it scaled perfectly,
wherever our side uses them all.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import backtest
from backtest import Panel, Window
from backtest.execution.pool import one_thread
from backtest.reports.statistics.blocks import BLOCK
from backtest.reports.statistics.inference import Pair
from backtest.simulation.designs import Cell, draw
from backtest.strategies.covariance import unit_diagonal
from backtest.strategies.estimators.factors.deep_factor_models import SPARSE
from backtest.strategies.forecast import forecast
from backtest.strategies.naming import choose_strategies
from backtest.strategies.networks.network import Network
from backtest.strategies.numerics.regression import regress_on_factors
from scripts.benchmarks import crsp, peers, plain
from scripts.benchmarks.harness import CORES, command, heading, measure, process, row, versus

SIZES = [50, 100, 200]
REPLICATIONS = 300  # enough that starting a second worker is a small part


def _heading() -> None:
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target")


def _market(seed: int) -> Panel:
    """The shape of the paper's sample."""
    return backtest.synthetic_market(227, 431, seed=seed, start="1986-02", churn=0)


def _windows(panel: Panel, count: int, assets: int) -> list[Window]:
    returns, factors = panel.returns.to_numpy()[:, :assets], panel.factors.to_numpy()[:, :3]
    return [
        Window(returns[end - 120 : end], factors[end - 120 : end]) for end in np.linspace(120, 431, count, dtype=int)
    ]


def walk_forwards(folder: Path, seed: int) -> None:
    _heading()
    returns = _market(seed).returns.iloc[:, :200]
    for long_only, target in ((False, 30), (True, 10)):
        for warm_up in (peers.pyportfolioopt, peers.scikit_learn):
            warm_up(returns.head(123))
        peers.skfolio(returns.head(130), jobs=CORES)
        sds = []
        ours = measure(lambda: sds.append(backtest.run(returns, "lw", long_only=long_only).summary["sd"][0]), 7)
        times = {
            "PyPortfolioOpt": measure(lambda: sds.append(peers.pyportfolioopt(returns, long_only))),
            "skfolio": measure(lambda: sds.append(peers.skfolio(returns, long_only, CORES))),
        }
        assert np.ptp(sds) < 0.01 * sds[0], sds
        for peer, seconds in times.items():
            versus(f"`lw`, J = 200, {'long-only, ' if long_only else ''}API", ours, peer, seconds, target)
        if not long_only:
            versus(
                "`lw`, J = 200, API", ours, "scikit-learn and NumPy", measure(lambda: peers.scikit_learn(returns), 3), 2
            )

    returns.to_parquet(folder / "wide.parquet")
    Panel.from_frames(returns).save(folder / "wide")
    theirs = process(peers.__file__, folder / "wide.parquet", repeats=3).seconds
    for flag, words in (("--no-figure", "no figure"), ("--figure", "with its figure")):
        runs = (command("run", folder / "wide", "-s", "lw", flag, "--out", folder / f"lw{flag}{at}") for at in range(5))
        ours = float(np.median([cost.seconds for cost in runs]))
        versus(f"`lw`, whole process, {words}", ours, "PyPortfolioOpt script, no figure", theirs, 6)
    pandas = process("-c", "import pandas", repeats=7).seconds
    versus("`backtest --help`", command("--help", repeats=7).seconds, "`import pandas`", pandas, 1)


def estimators(folder: Path, seed: int) -> None:
    """One core on both sides."""
    import torch

    _heading()
    torch.set_num_threads(1)
    year, sample = _windows(_market(seed), 12, 200), _windows(_market(seed), 2, 200)
    with one_thread():
        for name, network in (("dnn-fm", Network()), ("sdnn-fm", SPARSE)):
            few = Window(sample[0].returns[:, :5], sample[0].factors)
            expected = plain.fit_networks(network, few.returns, few.factors, shared_masks=True)
            assert np.median(np.abs(network.fit([few], "cpu")[0] - expected)) < 1e-5, name
            loop = measure(lambda: [plain.fit_networks(network, one.returns, one.factors) for one in sample]) / 2
            alone = measure(lambda: [network.fit([one], "cpu") for one in sample], 5) / 2
            versus(f"`{name}` networks, 200 assets, one window", alone, "`torch.nn` loop", loop, 30)
            loop = measure(lambda: [plain.fit_networks(network, one.returns[:, ::5], one.factors) for one in year]) * 5
            together = measure(lambda: network.fit(year, "cpu"), 3)
            versus(
                f"`{name}` networks, 200 assets, a year's 12 windows", together, "`torch.nn` loop, on a fifth", loop, 60
            )
        contests = {
            "rn-fm": ("`lasso_path`, 45 points", _plain_nodewise, lambda found: found.omega, 1e-2, 10),
            "glasso:alpha=0.2": ("scikit-learn", _plain_glasso, lambda found: unit_diagonal(found.matrix()), 1e-3, 2),
            "hrp": ("PyPortfolioOpt", _plain_hrp, lambda found: found, 1e-8, 2),
        }
        for name, (peer, work, answer, tolerance, target) in contests.items():
            (strategy,) = choose_strategies(f"{name}:floor=none" if name == "rn-fm" else name, {})
            found, expected = answer(forecast(strategy, sample[0])), work(sample[0])
            assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected), name
            (strategy,) = choose_strategies(name, {})
            ours = measure(lambda: [forecast(strategy, replace(one)) for one in sample], 5) / 2
            theirs = measure(lambda: list(map(work, sample)), 3) / 2
            versus(f"`{name}`, J = 200, one window", ours, peer, theirs, target)


def _plain_nodewise(window: Window) -> np.ndarray:
    return plain.nodewise_omega(regress_on_factors(window).residuals)


def _plain_glasso(window: Window) -> np.ndarray:
    """With its default inner tolerance, scikit-learn's fit runs out of iterations, slowly."""
    from sklearn.covariance import graphical_lasso
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        return graphical_lasso(np.corrcoef(window.returns.T), 0.2, enet_tol=1e-7, max_iter=500)[0]


def _plain_hrp(window: Window) -> np.ndarray:
    from pypfopt import HRPOpt

    return pd.Series(HRPOpt(pd.DataFrame(window.returns)).optimize()).sort_index().to_numpy()


def appending(folder: Path, seed: int) -> None:
    """One more month of `sdnn-fm`, against the whole run. Both are whole processes."""
    _heading()
    panel = _market(seed)
    table, last = panel.table[["date", "asset", "ret", "mcap"]], panel.table["date"].max()
    Panel.from_frames(table[table["date"] < last], factors=panel.factors).save(folder / "store")
    run = ("run", folder / "store", "-s", "sdnn-fm", "--top", 100, "--out", folder / "run", "--overwrite")
    whole = command(*run).seconds
    table[table["date"] == last].to_parquet(folder / "month.parquet")
    command("data", "import", folder / "month.parquet", "--append", "--out", folder / "store")
    more = command(*run).seconds
    fresh = backtest.run(folder / "store", "sdnn-fm", top=100, start="2021-01").returns["gross"]
    assert np.allclose(backtest.Result.open(folder / "run").returns["gross"].tail(12), fresh)
    versus("`sdnn-fm`, J = 100, one more month", more, "the whole run", whole, 2.5)


def paper(folder: Path, seed: int) -> None:
    """The whole table, then compare and report on it."""
    import torch

    _heading()
    panel = _market(seed)
    panel.save(folder / "paper")
    ours = command("run", folder / "paper", "--top", "50,100,200", "--out", folder / "table")
    torch.set_num_threads(1)
    with one_thread():
        plain.fit_networks(Network(), *(part[:, :2] for part in (panel.returns.to_numpy(), panel.factors.to_numpy())))
        sample = measure(lambda: [_plain_window(one, SIZES) for one in _windows(panel, 3, 200)]) / 3
    peer = f"plain networks and lassos, 3 of 312 windows timed, over {CORES} cores"
    versus(f"The paper's table, whole process ({ours.gigabytes:.1f} GB)", ours.seconds, peer, 312 * sample / CORES, 40)

    result = backtest.Result.open(folder / "table")
    starts = np.random.default_rng(0).integers(311, size=(4999, 311 // BLOCK))

    def loop() -> None:
        tracks = {(strategy, top): track for strategy, top, track in result.tracks()}
        for (strategy, top), track in tracks.items():
            for column in ("gross", "net") if strategy != "ew" else ():
                pair = track[column].to_numpy(), tracks["ew", top][column].to_numpy()
                for statistic in ("variance", "sharpe"):
                    delta, se = Pair(*pair).estimate(statistic)
                    plain.bootstrap_p(*pair, statistic, starts, BLOCK, abs(delta) / se)

    theirs = measure(loop)
    versus(
        "`compare`, 4,999 draws, API",
        measure(lambda: backtest.compare(result, baseline="ew"), 3),
        "per-draw loop",
        theirs,
        10,
    )
    whole = command("compare", folder / "table", "--baseline", "ew", repeats=3).seconds
    versus("`compare`, whole process", whole, "per-draw loop", theirs, 10)
    whole = command("report", folder / "table", "--out", folder / "report").seconds
    row("`report`, whole process", whole, "", "", "", "about 15 s")
    row("`report`, API", measure(lambda: backtest.report(result, folder / "report-api")), "", "", "", "")


def _plain_window(window: Window, sizes: list[int]) -> None:
    """Only the slow parts, and each network once for all sizes, which favours the peer."""
    for network in (Network(), SPARSE):
        plain.fit_networks(network, window.returns, window.factors)
    for size in sizes:
        plain.nodewise_omega(regress_on_factors(window).residuals[:, :size])


def simulation(folder: Path, seed: int) -> None:
    import torch

    _heading()
    cell, reps = ("--n", 120, "--assets", 100, "--factors", 3, "--seed", seed), REPLICATIONS
    one, two = (
        command("simulate", *cell, "--reps", reps, "--jobs", jobs, "--out", folder / f"cell{jobs}") for jobs in (1, 2)
    )
    versus(f"`simulate`, {reps} replications, two workers", two.seconds, "one worker", one.seconds, 1.7)
    torch.set_num_threads(1)
    samples = [draw(Cell(1, 120, 100, 3), replication, seed) for replication in range(2)]
    with one_thread():
        plain.fit_networks(Network(), samples[0].returns[:, :2], samples[0].factors)
        loop = measure(lambda: [_plain_window(Window(one.returns, one.factors), [100]) for one in samples]) / 2
    versus("The same, one worker, whole process", one.seconds, "plain loop, 2 replications timed", reps * loop, 20)
    ours = measure(lambda: backtest.simulate(n=120, assets=100, factors=3, reps=20, seed=seed, jobs=1))
    versus("20 replications, one worker, API", ours, "the same loop", 20 * loop, 20)


def imports(folder: Path, seed: int) -> None:
    _heading()
    rows = crsp.write_export(export := folder / "crsp.csv", 30_000, 168, daily=False, seed=seed)
    ours = command("data", "import", export, "--out", folder / "crsp", "--overwrite", repeats=3)
    theirs = process(crsp.__file__, export, folder / "plain.parquet", repeats=3)
    mine, plain_table = Panel.open(folder / "crsp").table, pd.read_parquet(folder / "plain.parquet")
    assert np.isclose(mine["ret"].sum(), plain_table["ret"].sum()) and mine["ret"].count() == plain_table["ret"].count()
    job = f"Import {rows / 1e6:.1f} million monthly rows"
    versus(
        f"{job}, whole process ({ours.gigabytes:.1f} GB)",
        ours.seconds,
        f"pandas ({theirs.gigabytes:.1f} GB)",
        theirs.seconds,
        3,
    )
    ours_api = measure(lambda: backtest.import_data(export, folder / "crsp", overwrite=True), 3)
    versus(
        f"{job}, API", ours_api, "pandas", measure(lambda: crsp.import_with_pandas(export, folder / "plain.parquet")), 3
    )


def daily_import(folder: Path, seed: int) -> None:
    _heading()
    export = folder / "crsp.csv"
    rows = crsp.write_export(export, 1500, 3400, daily=True, seed=seed, bars=True)
    ours = command("data", "import", export, "--out", folder / "crsp", "--overwrite", repeats=3)
    theirs = process(crsp.__file__, export, folder / "plain.parquet", "--daily", repeats=3)
    highs = Panel.open(folder / "crsp").bar_rows()["high"], pd.read_parquet(folder / "plain.parquet")["high"]
    assert np.isclose(*map(np.nanmean, highs), rtol=1e-3)
    versus(
        f"Import {rows / 1e6:.1f} million daily rows with bars, whole process",
        ours.seconds,
        "pandas",
        theirs.seconds,
        3,
    )

    rows = crsp.write_export(export, 15_000, 3400, daily=True, seed=seed, bars=True)
    ours = command("data", "import", export, "--out", folder / "crsp", "--overwrite")
    row(
        f"Import {rows / 1e6:.0f} million daily rows with bars ({ours.gigabytes:.1f} GB)",
        ours.seconds,
        "",
        "",
        "",
        "under 4 GB",
    )
    export.unlink()
    ours = command(
        "run", folder / "crsp", "-s", "ensemble", "--top", 100, "--start", "2005-01", "--out", folder / "daily"
    )
    row(f"`ensemble` on that store, J = 100, 20 years ({ours.gigabytes:.1f} GB)", ours.seconds, "", "", "", "")
