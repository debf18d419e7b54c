"""Remake reports/league: our estimators against every rival, on equal data.

    python -m scripts.league DATA WORK [--only CASE...] [--rivals] [--jobs N]

reports/README.md lists the files of DATA. WORK keeps the stores and runs. Finished runs there are reused as they are,
so delete them after changing a strategy.
"""

import argparse
from pathlib import Path

import backtest
from scripts.league.cases import BEST_RIVAL, CASES, OURS, Case, store
from scripts.league.tables import best_rival, publish

LEAGUE = Path(__file__).parents[2] / "reports/league"
PLUGIN = Path(__file__).with_name("squeeze.py")


def run(case: Case, strategies: dict[str, str], panel: Path, out: Path, jobs: int | None, score: bool = False) -> None:
    if not strategies or (out / "run.json").exists():
        return
    print(out, flush=True)
    options = {"start": "2010-01", "score": score} | case.options
    plugins = [PLUGIN] if "squeeze-kernel" in strategies.values() else []
    backtest.run(panel, strategies, out=out, figure=False, progress=True, jobs=jobs, plugins=plugins, **options)


def ours(case: Case, rivals_run: Path) -> dict[str, str]:
    """With the best rival beside them, so that one run of each universe serves the pooled test."""
    if not case.rivals:
        return {"learned": "learned"}
    best = best_rival(backtest.Result.open(rivals_run).summary)
    return {name: name for name in OURS} | {BEST_RIVAL: case.rivals[best]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", choices=CASES, metavar="CASE", help="Run only these cases.")
    parser.add_argument("--rivals", action="store_true", help="Run only the rivals.")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in CASES if given.only is None else given.only:
        case = CASES[name]
        folder = given.work / name
        panel = store(case.store, given.data, given.work)
        run(case, case.rivals, panel, folder / "rivals", given.jobs)
        if not given.rivals:
            is_scored = case.group in ("stocks", "holding")
            run(case, ours(case, folder / "rivals"), panel, folder / "ours", given.jobs, is_scored)
    if not given.only and not given.rivals:
        publish(given.work, LEAGUE)


if __name__ == "__main__":
    main()
