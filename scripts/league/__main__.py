"""Remake reports/league: our estimators against every rival, on equal data.

    python -m scripts.league DATA WORK [--only CASE...] [--rivals] [--jobs N]

reports/README.md lists the files of DATA. WORK keeps the stores and runs. Finished runs there are reused as they are,
so delete them after changing a strategy.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import backtest
from backtest.engine.backtest import backtests, forecast_options
from backtest.engine.settings import Execution
from scripts.league.cases import BEST_RIVAL, CASES, OURS, store
from scripts.league.tables import best_rival, publish

LEAGUE = Path(__file__).parents[2] / "reports/league"
SCORED = ("stocks", "other assets", "holding")
PLUGIN = Path(__file__).with_name("squeeze.py")


def run(names: list[str], strategies: dict[str, str], part: str, given: argparse.Namespace) -> None:
    """Those cases that have no saved run yet. They differ only in their portfolios, so they share their forecasts."""
    names = [name for name in names if not (given.work / name / part / "run.json").exists()]
    if not names or not strategies:
        return
    print(*names, part, flush=True)
    cases = [CASES[name] for name in names]
    panel = backtest.Panel.open(store(cases[0].store, given.data, given.work))
    execution = Execution(jobs=given.jobs, plugins=(PLUGIN,) if "squeeze-kernel" in strategies.values() else ())
    variants = [replace(case.settings, score=part == "ours" and case.group in SCORED) for case in cases]
    for name, outcome in zip(names, backtests(panel, strategies, variants, execution, progress=True), strict=True):
        if isinstance(outcome, Exception):
            raise outcome
        outcome.save(given.work / name / part)


def ours(name: str, work: Path) -> dict[str, str]:
    """With the best rival beside them, so that one run of each universe serves the pooled test."""
    rivals = CASES[name].rivals
    if not rivals:
        return {"learned": "learned"}
    best = best_rival(backtest.Result.open(work / name / "rivals").summary)
    return {label: label for label in OURS} | {BEST_RIVAL: rivals[best]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", choices=CASES, metavar="CASE", help="Run only these cases.")
    parser.add_argument("--rivals", action="store_true", help="Run only the rivals.")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    sharing = defaultdict(list)
    for name in CASES if given.only is None else given.only:
        sharing[CASES[name].store, forecast_options(CASES[name].settings)].append(name)
    for names in sharing.values():
        run(names, CASES[names[0]].rivals, "rivals", given)
        for name in [] if given.rivals else names:
            run([name], ours(name, given.work), "ours", given)
    if not given.only and not given.rivals:
        publish(given.work, LEAGUE)


if __name__ == "__main__":
    main()
