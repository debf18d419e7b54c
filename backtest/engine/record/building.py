"""From a finished walk to the record of a run: what was done, and to what data."""

from typing import Any

from backtest.core.time.calendar import EVERY_DAY_A_YEAR, days_a_year
from backtest.core.time.months import month_name
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.panel import Panel
from backtest.engine.job import Job
from backtest.engine.record.excluded import Screened, excluded_table
from backtest.engine.record.notes import counts_of, notes_on
from backtest.engine.record.replication import public_settings
from backtest.engine.record.risk_forecasts import VAR_LEVEL
from backtest.engine.record.run_record import RunRecord, to_frame
from backtest.engine.record.tabulation import tabulate
from backtest.engine.record.tracks import given_tracks, strategy_tracks
from backtest.engine.work.walk import Walk
from backtest.execution.fingerprint import package_versions

RAW_RETURNS = "Raw returns: the data has no risk-free rate, so AV and SR are not in excess of one."
GIVEN = "given"  # stands for the estimator of a portfolio whose weights the user gave


def build_record(
    panel: Panel, job: Job, walk: Walk, notes: list[str], failures: list[str], replication: dict[str, Any]
) -> RunRecord:
    """`notes` are those made so far, and `failures` has a message for each book that failed."""
    bounds = job.universe.bounds
    given, given_failures = given_tracks(job, walk)
    tracks = strategy_tracks(job, walk) + given
    screened = Screened(job, tracks)
    factors = [name for returns in job.market.returns.values() for name in returns.factor_names]
    rule = {"limits": [str(limit) for limit in job.rule.limits] or None, "signal": job.rule.signal}
    info = {
        "settings": job.settings.as_json() | rule,
        "frequency": job.timing.window_spec.frequency,
        "per_year": _periods_a_year(job),
        "months": [month_name(bounds.first + 1), month_name(bounds.last)],
        "factors": list(dict.fromkeys(factors)),
        "returns": "excess" if job.market.has_rf else "raw",
        **_about_strategies(job, walk),
        "data_hash": panel.data_hash,
        "sources": panel.provenance.sources,
        "versions": package_versions(),
        "counts": [counts_of(track) for track in tracks],
        "notes": notes + screened.notes() + notes_on(job, tracks),
        "caveats": [*panel.provenance.caveats, *([] if job.market.has_rf else [RAW_RETURNS])],
        "failures": failures + given_failures,
        "replication": replication,
    }
    tables = tabulate(panel, job, tracks) | {"excluded": excluded_table(job, screened)}
    if "risk-forecasts" in tables:
        info["var_level"] = VAR_LEVEL
    return RunRecord(to_frame(tables.pop("returns")), info, dict(tables))


def _periods_a_year(job: Job) -> float:
    """What annualises the results. A market of six days a week may drop one, so a year's run or more counts its own."""
    calendar = job.timing.of_run
    is_counted = PERIODS_A_YEAR["daily"] < calendar.per_year < EVERY_DAY_A_YEAR
    days = calendar.ends[job.universe.stops[0].elapsed : job.universe.stops[-1].elapsed]
    return days_a_year(days) if is_counted and len(days) >= calendar.per_year else calendar.per_year


def _about_strategies(job: Job, walk: Walk) -> dict[str, dict[str, Any]]:
    """Each by label. `models` names the trained weights that it used, and `reads` what it read beyond the window."""
    strategies = job.strategies
    models: dict[str, dict[str, None]] = {strategy.label: {} for strategy in strategies}
    for book, ledger in walk.ledgers.items():
        models[strategies[book.strategy].label] |= dict.fromkeys(one.model for one in ledger.decisions if one.model)
    about: dict[str, dict[str, Any]] = {
        "strategies": {one.label: public_settings(one) for one in strategies},
        "estimators": {one.label: one.estimator.name for one in strategies},
        "summaries": {one.label: one.estimator.summary for one in strategies},
        "models": {label: list(used) for label, used in models.items()},
        "reads": {one.label: job.reads_in_words(index) for index, one in enumerate(strategies)},
        "members": {one.label: [member.label for member in one.members] for one in strategies if one.members},
    }
    for label in job.given:
        about["strategies"][label] = {}
        about["estimators"][label] = GIVEN
        about["summaries"][label] = "Weights from elsewhere, held with this run's accounting and costs."
        about["models"][label] = []
        about["reads"][label] = ""
    return about
