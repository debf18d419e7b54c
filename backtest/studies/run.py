"""`study`: check everything, then import, backtest and report."""

import logging
import shutil
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from backtest.api.result import Result
from backtest.core.errors import SettingsError, StrategyFailedWarning
from backtest.core.options import takes
from backtest.core.output.folders import WORK, Output, output_folder
from backtest.core.time.months import month_name, parse_month
from backtest.data.importer import import_data
from backtest.data.panel import Panel
from backtest.engine.backtest import AllFailedError, backtest, backtests, forecast_options
from backtest.engine.market.factors import chosen_factors
from backtest.engine.prepare.mandate import plain_rule
from backtest.engine.prepare.preparation import name_strategies
from backtest.engine.prepare.variants import prepare_each
from backtest.engine.settings import Execution, Settings, files_read
from backtest.reports.comparison.periods import check_periods, period_names
from backtest.reports.options import ReportOptions
from backtest.reports.report import write_report
from backtest.strategies.strategy import Strategy
from backtest.studies.entries import entries_of, shown_in_report
from backtest.studies.file import StudyFile, read_study
from backtest.studies.grid.cells import Variant, naming, on_months, variants_of
from backtest.studies.grid.robustness import FILES, GridCells, Robustness, check_measures

log = logging.getLogger("backtest")

_MOST_TOGETHER = 16  # cells whose data and ledgers are in memory at once


@dataclass
class _Work:
    """What every backtest of a study has in common. They share one store of saved work."""

    panel: Panel
    output: Output
    execution: Execution
    progress: bool

    def run(self, strategies: Mapping[str, str] | None, settings: Settings, folder: str) -> Result:
        record = backtest(
            self.panel, strategies, settings, self.execution, work=self.output.work, progress=self.progress
        )
        result = Result.like(record)
        self.save(result, folder)
        return result

    def run_together(self, variants: list[Variant]) -> list[Result | AllFailedError]:
        """Variants that share their forecasts. The error stands for one in which every strategy failed."""
        settings = [variant.settings for variant in variants]
        outcomes = backtests(
            self.panel, variants[0].strategies, settings, self.execution, work=self.output.work, progress=self.progress
        )
        return [one if isinstance(one, AllFailedError) else Result.like(one) for one in outcomes]

    def save(self, part: Panel | Result, folder: str) -> None:
        part.save(self.output.staged / folder)
        shutil.rmtree(self.output.staged / folder / WORK, ignore_errors=True)


@takes()
def study(
    file: str | Path,
    out: str | Path,
    *,
    store: str | Path | None = None,
    plugins: Iterable[str | Path] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result | Robustness:
    """Do everything that a study file asks for: the report goes in `out`, and the run in `out`/run.

    The tables [data], [run] and [report] take the arguments of `import_data`, `run` and `report`.
    `store` stands in for [data]. With a [grid], the report is a `Robustness`, and the runs go in `out`/runs.
    """
    asked = read_study(Path(file))
    run = dict(asked.run)
    choice = run.pop("strategies", None)
    execution = Execution(plugins=run.pop("plugins", ()), jobs=jobs, scheduler=scheduler)
    execution = replace(execution, plugins=(*execution.plugins, *map(Path, plugins)))
    entries = entries_of(choice, execution.plugins, asked.path.parent)
    options = ReportOptions.among(asked.report)
    measures = check_measures(asked.report.get("measures"))
    check_periods(options.periods)
    check_periods(options.exclude)
    if asked.grid:
        variants = variants_of(asked, run, entries)
    else:
        variants = [Variant({}, Settings(**run), {label: entry.text for label, entry in entries.items()})]
        plain_rule(variants[0].settings)
    strategies = [one for variant in variants for one in _named(variant, execution)]
    # Where there is data, the baseline may be one of its factors, and is checked once that is read.
    runs = [variant.settings for variant in variants]
    shown_in_report(entries, replace(options, baseline=None) if store or asked.data else options, [], runs)
    source = _store_of(asked, store)

    with output_folder(out, "study", overwrite, _inputs(asked, source, variants, strategies, execution)) as output:
        work = _Work(Panel.open(source) if source else import_data(**asked.data), output, execution, progress)
        shown, baseline = shown_in_report(entries, options, work.panel.factors.columns, runs)
        if options.factors:
            chosen_factors(work.panel, "monthly", options.factors)
        outcome: Result | Robustness
        if asked.grid:
            output.claim([*FILES, *(f"figures/robustness.{kind}" for kind in options.formats)])
            outcome = _run_grid(work, variants, GridCells(shown, baseline, options, measures))
        else:
            outcome = work.run(None if choice is None else variants[0].strategies, variants[0].settings, "run")
            write_report({"run": outcome}, output, options, jobs)
        if not source:
            work.save(work.panel, "store")
        output.commit({"study": asked.text, "failures": outcome.failures})
    for message in outcome.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=2)
    return outcome


def _named(variant: Variant, execution: Execution) -> list[Strategy]:
    if not variant.choices:
        return name_strategies(variant.strategies, execution.plugins, variant.settings)
    with naming(variant.name):
        return name_strategies(variant.strategies, execution.plugins, variant.settings)


def _store_of(asked: StudyFile, given: str | Path | None) -> str | Path | None:
    data = asked.data
    if (given is None and ("files" in data) == ("store" in data)) or ("store" in data and len(data) > 1):
        raise SettingsError(f"In {asked.path}, [data] needs either store alone, or files. Or pass --store.")
    return given or data.get("store")


def _inputs(
    asked: StudyFile,
    store: str | Path | None,
    variants: list[Variant],
    strategies: list[Strategy],
    execution: Execution,
) -> list[Path]:
    values = [item for value in asked.data.values() for item in (value if isinstance(value, list) else [value])]
    files = [asked.path, *([Path(store)] if store else [one for one in values if isinstance(one, Path)])]
    files += [file for strategy in strategies for file in strategy.files]
    files += [file for variant in variants for file in files_read(variant.settings, execution)]
    return list(dict.fromkeys(files))


def _run_grid(work: _Work, variants: list[Variant], cells: GridCells) -> Robustness:
    variants = _checked_on_data(work, variants, cells.options)
    failed: dict[int, AllFailedError] = {}
    for group in _sharing_forecasts(variants):
        for number, variant in group.items():
            log.info(f"Run {number} of {len(variants)}: {variant.name}.")
        with naming("; or ".join(variant.name for variant in group.values())):
            outcomes = work.run_together(list(group.values()))
        for number, outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, AllFailedError):
                failed[number] = outcome
            else:
                work.save(outcome, f"runs/{number}")
    for number, variant in enumerate(variants, 1):  # read back one by one, since the groups ran in another order
        if number in failed:
            cells.add_failed(number, variant.name, variant.choices, variant.settings, list(failed[number].args))
            continue
        with naming(variant.name):
            cells.add(number, variant.name, variant.choices, Result.open(work.output.staged / f"runs/{number}"))
    robustness = cells.ranked()
    robustness.save_in(work.output.staged, cells.options.formats)
    return robustness


def _sharing_forecasts(variants: list[Variant]) -> list[dict[int, Variant]]:
    """The variants by number, in groups that differ only in objectives, limits and costs."""
    alike: dict[str, list[tuple[int, Variant]]] = defaultdict(list)
    for number, variant in enumerate(variants, 1):
        alike[repr((variant.strategies, forecast_options(variant.settings)))].append((number, variant))
    return [
        dict(numbered[start : start + _MOST_TOGETHER])
        for numbered in alike.values()
        for start in range(0, len(numbered), _MOST_TOGETHER)
    ]


def _checked_on_data(work: _Work, variants: list[Variant], options: ReportOptions) -> list[Variant]:
    """Refuse any variant that the data cannot serve. A gap should not move with the months, so all get the same."""
    served = {}  # by number: the months that it can cover, and its frequency
    for group in _sharing_forecasts(variants):
        alike = list(group.values())
        each = prepare_each(work.panel, alike[0].strategies, work.execution.plugins, [one.settings for one in alike])
        for number, variant in group.items():
            with naming(variant.name):
                job = next(each).job
                frequency = job.timing.window_spec.frequency
                if options.frequency not in (None, "monthly", frequency):
                    raise SettingsError(f"Its returns are not {options.frequency}, as [report] frequency asks.")
            served[number] = job.universe.bounds, frequency
    bounds, frequencies = zip(*(served[number] for number in sorted(served)), strict=True)
    pairs = list(zip(variants, bounds, strict=True))
    first = max((own.first for variant, own in pairs if not variant.settings.start), default=0) + 1
    last = min((own.last for variant, own in pairs if not variant.settings.end), default=0)
    variants = [on_months(variant, month_name(first), month_name(last)) for variant in variants]
    for variant, frequency in zip(variants, frequencies, strict=True):
        start = parse_month(variant.settings.start)
        end = parse_month(variant.settings.end)
        with naming(variant.name):
            if start > end:
                raise SettingsError("It has no month in common with the other cells. Set start and end for each.")
            period_names(options.periods, start, end, options.frequency or frequency, options.exclude)
    return variants
