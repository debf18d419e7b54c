"""The report of a large daily run."""

from pathlib import Path

import backtest
from scripts.benchmarks.harness import command, heading, row

_STRATEGIES, _YEARS = 20, 30
_MOST_SECONDS, _MOST_MEGABYTES = 20, 15


def daily_report(folder: Path, seed: int) -> None:
    """`report` as a whole process, on 20 strategies and 30 years of daily returns. The run itself is not timed."""
    heading(f"Report of {_STRATEGIES} strategies, {_YEARS} years of days", "Measured", "Limit")
    market = backtest.synthetic_market(30, 12 * (_YEARS + 1), seed=seed, start="1991-01", churn=0, daily=True)
    strategies = ["ew", "lw", "lw-corr", "lw-market", "oas", "qis", "nl-lw", "sf-nl-lw", "ff3f", "hrp", "sample"]
    strategies += [f"poet:k={k}" for k in (1, 2, 3, 4)]
    strategies += [f"lw:window={days}d" for days in (42, 63, 84, 126, 189)]
    assert len(strategies) == _STRATEGIES
    run, report = folder / "daily-run", folder / "daily-report"
    backtest.run(market, strategies, frequency="daily", window="240d", start="1992-01").save(run)
    seconds = command("report", run, "--out", report).seconds
    megabytes = (report / "index.html").stat().st_size / 1e6
    for name, value, limit in (("Seconds", seconds, _MOST_SECONDS), ("Page, MB", megabytes, _MOST_MEGABYTES)):
        row(name, value, f"{limit} {'met' if value < limit else 'MISSED'}")
