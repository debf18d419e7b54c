"""Remake reports/league: our estimators against every rival, on equal data.

    python -m scripts.league DATA WORK [--only CASE...] [--part rivals|ours] [--jobs N]

reports/README.md lists the files of DATA. WORK keeps the stores and runs. Finished runs there are reused as they are,
so delete them after changing a strategy.
"""

import argparse
from pathlib import Path
from typing import Any

import backtest
from scripts.league.cases import CASES, Case, store

LEAGUE = Path(__file__).parents[2] / "reports/league"
PLUGIN = Path(__file__).with_name("squeeze.py")


def run(case: Case, strategies: Any, panel: Path, out: Path, jobs: int | None) -> None:
    if not strategies or (out / "run.json").exists():
        return
    options = {"start": "2010-01", "score": case.group in ("stocks", "holding") and out.name == "ours"} | case.options
    plugins = [PLUGIN] if "squeeze-kernel" in strategies else []
    backtest.run(panel, strategies, out=out, figure=False, progress=True, jobs=jobs, plugins=plugins, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="*", choices=CASES, metavar="CASE", help="Run only these cases.")
    parser.add_argument("--part", choices=("rivals", "ours"), help="Run only these strategies.")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in CASES if given.only is None else given.only:
        case = CASES[name]
        panel = store(case.store, given.data, given.work)
        for part, strategies in (("rivals", case.rivals), ("ours", case.ours)):
            if given.part in (None, part):
                print(name, part, flush=True)
                run(case, strategies, panel, given.work / name / part, given.jobs)
    if given.part is None:
        from scripts.league.tables import publish

        publish(given.work, LEAGUE)


if __name__ == "__main__":
    main()
