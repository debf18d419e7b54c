"""One strategy's forecast on one date, and the portfolio that a job makes of it."""

from dataclasses import dataclass, field, replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.choices import as_details
from backtest.engine.forecasts.decisions import Decision, decide
from backtest.engine.forecasts.fitting import FITTED
from backtest.engine.forecasts.scores import scores_of
from backtest.engine.forecasts.windows import WindowMakers
from backtest.engine.job import Job, Place
from backtest.engine.market.universe import Formation
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import Covariance, Estimate, cholesky
from backtest.strategies.forecast import forecast
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.screens.applying import for_every_asset
from backtest.strategies.screens.screen import Screen

FAILURES = (EstimationError, np.linalg.LinAlgError)  # these end one book, and leave the others


@dataclass(frozen=True)
class Forecast:
    """It serves every objective, limit and cost.

    Attributes:
        estimate: over the groups of `screen`, and for one of `per_year` periods a year.
        returns: (n, J), the window before the screen. A combination has it only where `for_every_asset` is wanted,
            and a strategy that ignores risk has none.
        choices: what the estimator recorded, or a combination's shares.
        diagnostics: of its networks, if it has any.
        of_holdings: the same strategy's forecasts for the assets of given portfolios, by `holdings_key`.
    """

    estimate: Estimate
    screen: Screen
    per_year: float
    returns: Floats | None = None
    choices: dict[str, float] = field(default_factory=dict)
    diagnostics: Piece = field(default_factory=dict)
    of_holdings: dict[bytes, "Forecast"] = field(default_factory=dict)

    def for_every_asset(self) -> Estimate:
        """The estimate over all J assets, with the same minimum-variance weights."""
        if self.screen.changes_nothing:
            return self.estimate
        assert self.returns is not None
        return for_every_asset(self.estimate, self.returns, self.screen)


def holdings_key(formation: Formation) -> bytes:
    """Portfolios of the same assets share a forecast."""
    return formation.assets.tobytes()


def make_forecast(job: Job, makers: WindowMakers, place: Place, fit: Piece | EstimationError | None) -> Forecast:
    """`fit` has the place's per-asset fits, where they were made beforehand. Raises one of FAILURES."""
    if isinstance(fit, EstimationError):
        raise fit
    strategy = job.strategy_at(place)
    maker = makers.of(place)
    window, screen = maker.seen_by(strategy)
    diagnostics = dict(fit or {})
    fitted = diagnostics.pop(FITTED).T.astype(float) if fit else None
    choices: dict[str, float] = {}
    estimate = forecast(strategy, window, fitted, choices)
    unscreened = None if strategy.estimator.ignores_risk else maker.whole.returns
    return Forecast(estimate, screen, window.per_year, unscreened, choices, diagnostics)


def portfolio_of(job: Job, place: Place, made: Forecast, facts: Facts, warm: Floats | None) -> Decision:
    """The job's decision, with its scores. `warm` are (J,) weights near the answer. Raises one of FAILURES."""
    screened = replace(facts, screen=made.screen)
    decision = decide(job, made.estimate, screened, made.per_year, warm, strategy=job.strategy_at(place))
    decision.details |= made.diagnostics | as_details(made.choices)
    if job.settings.score and isinstance(made.estimate, Covariance):
        matrix = made.estimate.matrix() * (made.per_year / job.timing.of_run.per_year)
        decision.details |= scores_of(job, place, matrix, made.screen)
        given = job.given_on(job.universe.formations[place.formation].stop.day)
        if given:
            decision.details["given_variances"] = np.array([_variance_of(job, made, *one) for one in given])
    return decision


def _variance_of(job: Job, made: Forecast, formation: Formation, weights: Floats) -> float:
    """Of a given portfolio, for one period of the run. NaN where it holds nothing, or the strategy fails on it."""
    own = made.of_holdings.get(holdings_key(formation))
    if own is None:
        return np.nan
    try:
        estimate = own.for_every_asset()
        assert isinstance(estimate, Covariance)
        cholesky(estimate.matrix())  # the check that every covariance must pass
    except FAILURES:
        return np.nan
    return float(weights @ estimate.matrix() @ weights) * own.per_year / job.timing.of_run.per_year
