"""A factor model from cross-sectional regressions of returns on what is known of each asset."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import MONTH, YEAR, Span
from backtest.strategies.covariance import Factored
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.columns import decay, sums_of_squares
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

_FROM_RETURNS = ("beta", "size", "volatility", "momentum")
_LEAST_PERIODS = 12  # half to measure the first exposures on, and half to regress
_CLIP = 3.0  # standard deviations, so that no one asset defines a style
_LEAST_GROUP = 3  # assets; a smaller group's factor would be their own noise
_ASSETS_PER_FACTOR = 3  # at least, or the regressions leave too little to measure specific risk by
_LEAST_FREEDOM = 0.1  # of an asset's residual variance, the share that a regression is taken to leave
_COLLINEAR = 1e-10  # of the largest singular value: the groups together may repeat the market
_WORST_RETURN = -0.99  # for logarithms


class _Memory(NamedTuple):
    """A length of time, and the fewest periods that make an estimate more than noise."""

    span: Span
    least_periods: int

    def periods(self, window: Window) -> int:
        return max(self.span.whole_periods(window.per_year), self.least_periods)


# Round values of the kind that commercial models use. None was tuned.
_STYLE_HISTORY = _Memory(YEAR, 24)
_FACTOR_HALF_LIFE = _Memory(YEAR, 36)
_SPECIFIC_HALF_LIFE = _Memory(Span(6, "m"), 24)


class CrossSections(NamedTuple):
    """Regressions over the last m periods of a window, on K factors."""

    exposures: Floats  # (J, K) today
    factor_returns: Floats  # (m, K)
    residuals: Floats  # (m, J)
    freedom: Floats  # (m, J) one less each asset's leverage: the share of its specific variance that a residual keeps


@estimator("characteristics-fm", citation="Rosenberg (1974)", uses="caps", low_rank=True)
def characteristics_model(
    window: Window, *, groups: str | None = None, styles: tuple[str, ...] | None = None
) -> Factored:
    """Cross-sectional regressions on the market, an attribute's groups and styles, plus specific variances.

    `groups` names a text attribute: by default `sector`, or else the first. `styles` are by default beta, size,
    volatility, momentum and every numeric attribute.
    """
    fits = regress_cross_sections(window, groups, styles)
    factor_weights = decay(len(fits.residuals), _FACTOR_HALF_LIFE.periods(window))
    centred = fits.factor_returns - factor_weights @ fits.factor_returns
    _, factor_root = np.linalg.qr(centred * np.sqrt(factor_weights)[:, None])  # R'R is their covariance
    specific_weights = decay(len(fits.residuals), _SPECIFIC_HALF_LIFE.periods(window))
    specific = specific_weights @ (fits.residuals**2 / fits.freedom)
    return Factored(fits.exposures @ factor_root.T, specific)


def regress_cross_sections(window: Window, groups: str | None, styles: tuple[str, ...] | None) -> CrossSections:
    """Exposures are measured once a month, on earlier returns. Assets are weighted by the roots of their caps."""
    moments.require(window, _LEAST_PERIODS, "it")
    periods = len(window.returns)
    characteristics = _Characteristics(window, groups, styles)
    month = MONTH.whole_periods(window.per_year)
    factor_returns = []
    residuals = []
    freedom = []
    for start in range(characteristics.history, periods, month):
        returns = window.returns[start : start + month]
        exposures = characteristics.exposures(start)
        root_weights = np.exp(characteristics.log_caps(start) / 4)  # the root of the root of each cap
        factor_portfolios = np.linalg.pinv(exposures * root_weights[:, None], rtol=_COLLINEAR) * root_weights
        leverage = np.einsum("jk,kj->j", exposures, factor_portfolios)
        factor_returns.append(returns @ factor_portfolios.T)
        residuals.append(returns - factor_returns[-1] @ exposures.T)
        freedom.append(np.broadcast_to(np.maximum(1 - leverage, _LEAST_FREEDOM), returns.shape))
    today = characteristics.exposures(periods)
    return CrossSections(today, np.vstack(factor_returns), np.vstack(residuals), np.vstack(freedom))


class _Characteristics:
    """Each asset's exposures after so many of a window's periods. Attributes have today's values throughout."""

    def __init__(self, window: Window, groups: str | None, styles: tuple[str, ...] | None) -> None:
        self._window = window
        periods, self._assets = window.returns.shape
        self.history = min(_STYLE_HISTORY.periods(window), periods // 2)
        log_returns = np.log1p(np.maximum(window.returns, _WORST_RETURN))
        self._log_prices = np.vstack([np.zeros(self._assets), np.cumsum(log_returns, axis=0)])
        self._caps = np.asarray(window.attributes.get("mcap", np.full(self._assets, np.nan)), float)
        self._has_caps = bool((self._caps > 0).any())

        texts = {name: one for name, one in window.attributes.items() if one.dtype == object}
        self._numbers = {name: one for name, one in window.attributes.items() if name not in (*texts, "mcap")}
        known_styles = list(dict.fromkeys([*_FROM_RETURNS, *self._numbers]))
        self._styles = known_styles if styles is None else [_named(one, known_styles, "style") for one in styles]
        if groups is None and texts:
            sectors = [name for name in texts if name.lower() == "sector"]
            groups = (sectors or list(texts))[0]
        labels = np.full(self._assets, None) if groups is None else texts[_named(groups, list(texts), "text attribute")]
        self._groups = _group_columns(labels)

    def exposures(self, elapsed: int) -> Floats:
        """(J, K): the market, the styles and the groups. A small universe keeps only the first of them."""
        styles = [_standardised(self._style(name, elapsed)) for name in self._styles]
        columns = np.column_stack([np.ones(self._assets), *styles, self._groups])
        return columns[:, : max(1, self._assets // _ASSETS_PER_FACTOR)]

    def log_caps(self, elapsed: int) -> Floats:
        """(J,) about their mean: today's, carried back by returns. An unknown cap is the median."""
        if not self._has_caps:
            return np.zeros(self._assets)
        is_known = self._caps > 0
        today = np.log(np.where(is_known, self._caps, np.median(self._caps[is_known])))
        then = today - (self._log_prices[-1] - self._log_prices[elapsed])
        return then - then.mean()

    def _style(self, name: str, elapsed: int) -> Floats:
        if name in self._numbers:
            return np.asarray(self._numbers[name], float)
        if name == "size":
            return self.log_caps(elapsed)
        if name == "momentum":
            year_ago = max(elapsed - YEAR.whole_periods(self._window.per_year), 0)
            month_ago = max(elapsed - MONTH.whole_periods(self._window.per_year), 0)
            return self._log_prices[month_ago] - self._log_prices[year_ago]
        recent = self._window.returns[elapsed - self.history : elapsed]
        if name == "volatility":
            return np.sqrt(sums_of_squares(recent))
        market = recent.mean(axis=1)
        return (market - market.mean()) @ recent  # beta, up to a scale that standardising removes


def _named(name: str, known: list[str], kind: str) -> str:
    for one in known:
        if one.lower() == name.lower():
            return one
    choices = f"Choose from {', '.join(known)}" if known else "Import one with --attributes"
    raise EstimationError(f"there is no {kind} '{name}'. {choices}")


def _group_columns(labels: NDArray[Any]) -> Floats:
    """(J, G) ones and zeros, the largest group first. Small groups and unknown labels get none."""
    is_known = np.array([label is not None for label in labels])
    names, sizes = np.unique(labels[is_known].astype(str), return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    kept = names[order][sizes[order] >= _LEAST_GROUP]
    return ((labels.astype(str)[:, None] == kept) & is_known[:, None]).astype(float)


def _standardised(values: Floats) -> Floats:
    """In standard deviations from the mean. An unknown value is the mean."""
    known = values[np.isfinite(values)]
    if len(known) < 2 or not np.ptp(known):
        return np.zeros(len(values))
    return np.clip(np.nan_to_num((values - known.mean()) / known.std()), -_CLIP, _CLIP)
