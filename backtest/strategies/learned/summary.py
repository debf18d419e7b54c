"""From a history of returns to the model's inputs. Nothing here is trained."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH, YEAR, Span
from backtest.strategies.learned.bars import days_of
from backtest.strategies.learned.designs import HISTORY, ModelDesign
from backtest.strategies.learned.features import Evidence, features_of
from backtest.strategies.learned.standardised import standardise
from backtest.strategies.learned.views import views_of

_BY_ASSET = ("volatility", "features", "climate", "spreads", "recent")


class Summary(NamedTuple):
    """J assets' history. In a batch, each tensor has a leading dimension B.

    Attributes:
        volatility: (J,) the reference volatility, an SD of one period's return.
        features: (J, F), which count by how they differ among the assets.
        climate: (J, G) features that count by their mean over the assets.
        spreads: (J, K) each view's SD, as a multiple of the reference.
        recent: (J, T) the last year's log returns, completed.
        correlations: (K, J, J), one for each view.
        length: the share of a full history that there is.
    """

    volatility: Tensor
    features: Tensor
    climate: Tensor
    spreads: Tensor
    recent: Tensor
    correlations: Tensor
    length: Tensor

    def of(self, assets: Tensor) -> "Summary":
        """The summary of those at the places `assets`."""
        pairs = (assets[:, None] * len(self.volatility) + assets).flatten()
        chosen = self.correlations.flatten(1).gather(1, pairs.expand(len(self.correlations), -1))
        by_asset = {name: getattr(self, name)[assets] for name in _BY_ASSET}
        return self._replace(correlations=chosen.unflatten(1, (len(assets), -1)), **by_asset)


def batched(summaries: Sequence[Summary]) -> Summary:
    """One batch, from summaries of equally many assets."""
    return Summary(*map(torch.stack, zip(*summaries, strict=True)))


def summarise(returns: Tensor, design: ModelDesign, holding: Span = MONTH, bars: Tensor | None = None) -> Summary:
    """`returns` is (T, J), in decimals and oldest first, with NaN where unknown. Every asset needs one return.

    `bars` is (3, D, J): the overnight return, high and low of the last D rows, as in `window.bars`.
    """
    history = standardise(returns, design)
    days = days_of(bars, history)
    evidence = Evidence(history.latest(design.periods(design.feature_history)), days, design, holding)
    correlations, spreads = views_of(history, days, design)
    year = design.periods(YEAR)
    recent = torch.where(history.seen[-year:] > 0, history.scaled[-year:], history.completed[-year:])
    return Summary(
        volatility=history.volatility,
        features=features_of(evidence, design.features),
        climate=features_of(evidence, design.climate),
        spreads=spreads.T.contiguous(),
        recent=(recent * history.volatility).T.contiguous(),
        correlations=correlations,
        length=returns.new_full((), len(history.seen) / design.periods(HISTORY)),
    )


def summary_on(device: str, returns: Floats, design: ModelDesign, holding: Span, bars: Floats | None) -> Summary:
    """`summarise` for NumPy arrays, in single precision."""

    def tensor(values: Floats) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(device).contiguous()

    return summarise(tensor(returns), design, holding, None if bars is None else tensor(bars))
