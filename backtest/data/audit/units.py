"""Bring values to simple decimal returns, and refuse what only passes for returns or for prices."""

from enum import StrEnum

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name
from backtest.data.audit.cells import Audit, name_cells
from backtest.data.observed import Observed
from backtest.data.store.rows import Rows

MISSING_CODES = (-99.99, -999.0, -999.99, -9999.0)
_SAMPLE = 200_000  # values, which fix a median well enough

# How many values it takes to judge them by their size.
_FEWEST_TO_DOUBT = 3  # enough only where they are huge
_FEWEST_TO_JUDGE = 12  # a year of months
_FEWEST_FOR_DRIFT = 24  # a good year can pass for a drift, and two hardly can

_LARGEST_TYPICAL = {"monthly": 0.3, "weekly": 0.2, "daily": 0.15}  # no asset's median move is larger
_LARGEST_OF_FEW = 0.9  # a handful of values may be a crash
_LARGEST_DRIFT = 0.285  # of the largest typical move. Past it lie small percentages and penny prices.
_SMALL_AS_DECIMALS = 0.5  # real percentages exceed this somewhere
_LARGE_AS_PRICES = 5  # no median return in percent is so high
_NEARLY_ALL = 0.98  # of prices are positive, allowing for a few bad ones
_NEAR_ONE = 0.2  # the typical distance of a gross return from 1
_SCATTER = 1.5  # times the step between neighbours, within which that distance lies
_LARGE_IN_STRETCH = 9  # of `_FEWEST_TO_JUDGE` values in a row
_MOST_DATES_CHECKED = 24  # each takes a pass over all rows, and more point to another fault
_SHARE_OF_FALLS = 0.2  # of returns are negative, at the least
_SMALLEST_VOLUME = 1000  # below it, whole numbers are ordinary prices
_ROWS_OF_VOLUME = 250  # enough to see them jump about


class _Look(StrEnum):
    """What values that are no decimal returns look like, in words that follow 'the values'."""

    PRICES = "are all positive"
    GROSS = "are all near 1"
    PERCENT = "look like percentages"


def refuse_mixed_files(files: list[Observed], audit: Audit) -> None:
    """No one --unit or --kind is right for files that differ."""
    unlabelled = [one for one in files if "ret" in one.rows.columns and not (one.is_decimal or _claims_percent(one))]
    if len(unlabelled) < 2 or audit.options.unit:
        return
    judged = [one for one in unlabelled if len(one.rows) >= _FEWEST_TO_JUDGE]
    looks = {one.name: _look_of(_sample(one.rows), audit, _FEWEST_TO_JUDGE) for one in judged}
    odd = {name: look for name, look in looks.items() if look}
    if odd and len(odd) < len(looks):
        raise DataError(
            f"The values in {first_few(odd, len(odd))} {next(iter(odd.values()))}, unlike the decimal returns in the "
            "other files. Convert them, or leave those files out."
        )


def to_decimal_returns(observed: Observed, audit: Audit) -> None:
    """Turn the column `ret` of sorted rows, timed in days, into simple returns in decimals."""
    rows = observed.rows
    if np.nanmin(rows["ret"], initial=0) <= max(MISSING_CODES):
        rows.columns["ret"] = np.where(np.isin(rows["ret"], MISSING_CODES), np.nan, rows["ret"])
    is_percent = _claims_percent(observed) and not observed.is_decimal
    if is_percent:
        _question_percent(observed, audit)
        rows.columns["ret"] = rows["ret"] / 100
    if observed.meaning.kind == "gross-returns":
        rows.columns["ret"] = (rows["ret"] - 1).round(15)
    if not observed.is_decimal:
        _refuse_other_values(observed, audit, is_percent)
        _drop_percent_stretches(rows, audit)
    if observed.meaning.is_log:
        with np.errstate(over="ignore"):
            rows.columns["ret"] = np.expm1(rows["ret"])


def _claims_percent(observed: Observed) -> bool:
    return observed.meaning.is_percent or observed.meaning.says_percent


def _question_percent(observed: Observed, audit: Audit) -> None:
    """Values that are said to be percentages may look like decimals, or like prices."""
    name = observed.name
    sample = _sample(observed.rows)
    is_small = np.nanmax(np.abs(sample), initial=0) < _SMALL_AS_DECIMALS
    passes_as_decimal = len(sample) >= _FEWEST_TO_JUDGE and not _look_of(sample, audit, _FEWEST_TO_JUDGE)
    if observed.meaning.says_percent and len(sample) >= _FEWEST_TO_DOUBT and (is_small or passes_as_decimal):
        raise DataError(
            f"{name}: the heading says percent, yet the values are as small as decimals. "
            f"Pass {audit.flag('unit')} percent or {audit.flag('unit')} decimal."
        )
    if is_small and len(sample) >= _FEWEST_FOR_DRIFT:
        audit.record.caveat(f"{name} was read as percentages, yet its values are as small as decimals.")
    is_positive = _look_of(sample, audit, _FEWEST_FOR_DRIFT) is _Look.PRICES
    if is_positive and np.nanmedian(sample) > _LARGE_AS_PRICES and observed.meaning.kind != "gross-returns":
        raise DataError(
            f"{name}: the values {_Look.PRICES} {_examples(observed.rows)}, like prices. "
            f"Pass {audit.flag('kind')} prices."
        )


def _sample(rows: Rows) -> Floats:
    return rows["ret"][:: max(1, len(rows) // _SAMPLE)]


def _examples(rows: Rows) -> str:
    sizes = np.abs(rows["ret"][:_SAMPLE])
    larger = np.flatnonzero(sizes >= np.nanmedian(sizes))
    return f"[{name_cells(rows, larger, 'ret', day_name, most=3)}]"


def _refuse_other_values(observed: Observed, audit: Audit, was_percent: bool) -> None:
    """Refuse a file whose values are no returns. Where only some assets' are none, reject those."""
    rows = observed.rows
    odd = _odd_assets(rows, audit)
    others = _sample(rows.take(~np.isin(rows.asset, list(odd))) if odd else rows)
    look_of_others = _look_of(others, audit, _FEWEST_TO_DOUBT)
    look = look_of_others or next(iter(odd.values()), None)
    if look is None:
        return
    user_insists = audit.options.unit == "decimal" and (look is _Look.PERCENT or audit.options.kind == "returns")
    if user_insists:
        return
    if look_of_others is None and np.count_nonzero(~np.isnan(others)) >= _FEWEST_TO_DOUBT:
        _reject_assets(observed, list(odd), look, audit)
        return
    kind = audit.flag("kind")
    unit = audit.flag("unit")
    advice = {
        _Look.PERCENT: f"not decimal returns. Pass {unit} percent, or {unit} decimal if they are right.",
        _Look.GROSS: f"like 1 plus a return. Pass {kind} gross-returns, or {kind} prices if they are prices.",
        _Look.PRICES: f"like prices and not decimal returns. Pass {kind} prices, or {unit} percent for percentages.",
    }[look]
    if was_percent:
        advice = "even when divided by 100. If they are basis points, convert them first."
    raise DataError(f"{observed.name}: the values {look} {_examples(rows)}, {advice}")


def _reject_assets(observed: Observed, assets: list[int], look: _Look, audit: Audit) -> None:
    rows = observed.rows
    is_odd = np.isin(rows.asset, assets)
    otherwise = f", or {audit.flag('kind')} returns {audit.flag('unit')} decimal if they are right"
    if observed.has_signs and look is _Look.PERCENT:
        otherwise += f", or {audit.flag('unit')} percent if they only lack the others' percent signs"
    cells = f"the values of {first_few(rows.names[assets], len(assets))} {look} {_examples(rows.take(is_odd))}"
    audit.reject("assets unlike the others' decimal returns", cells, otherwise)
    rows["ret"][is_odd] = np.nan


def _drop_percent_stretches(rows: Rows, audit: Audit) -> None:
    """Dropping only the impossible values of a stretch or a date in percent would keep the others, as returns."""
    returns = rows["ret"]
    impossible = np.flatnonzero(returns < -1)
    if not len(impossible):
        return
    limit = _LARGEST_TYPICAL[audit.frequency]
    bounds = rows.bounds()
    stretches = []
    for asset in np.unique(rows.asset[impossible]).tolist():
        own = rows.take(slice(bounds[asset], bounds[asset + 1]))
        stretch = _stretch_in_percent(own["ret"], limit)
        if stretch:
            days = own.time[stretch]
            stretches.append(f"{rows.names[asset]} from {day_name(days[0])} to {day_name(days[-1])}")
            own["ret"][stretch] = np.nan
    for day in np.unique(rows.time[returns < -1])[:_MOST_DATES_CHECKED].tolist():
        is_on_day = rows.time == day
        sizes = np.abs(returns[is_on_day])
        if (sizes > limit).sum() > max(_FEWEST_TO_DOUBT, int((sizes <= limit).sum())):
            stretches.append(f"every asset on {day_name(day)}")
            returns[is_on_day] = np.nan
    if stretches:
        audit.reject(f"stretches that {_Look.PERCENT}", first_few(stretches, len(stretches)))


def _stretch_in_percent(returns: Floats, limit: float) -> slice | None:
    """Where one asset's values are mostly large, in both directions, and some are impossible."""
    window = np.ones(_FEWEST_TO_JUDGE)
    is_large = np.abs(returns) > limit
    large = np.convolve(is_large, window)
    rises = np.convolve(is_large & (returns > 0), window)
    is_odd_window = (large >= _LARGE_IN_STRETCH) & (rises >= _FEWEST_TO_DOUBT)
    is_inside = np.convolve(is_odd_window, window, "valid") > 0
    if not (returns[is_inside] < -1).any():
        return None
    at = np.flatnonzero(is_inside & is_large)
    return slice(at[0], at[-1] + 1)


def _odd_assets(rows: Rows, audit: Audit) -> dict[int, _Look]:
    """The assets whose own values are no returns. Only those with mostly huge ones are looked at, for speed."""
    limit = 2 * _LARGEST_TYPICAL[audit.frequency]
    is_huge = (rows["ret"] > limit) | (rows["ret"] < -limit)
    huge = np.bincount(rows.asset[is_huge], minlength=len(rows.names))
    bounds = rows.bounds()
    odd = {}
    for asset in np.flatnonzero((huge >= _FEWEST_TO_JUDGE) & (2 * huge > np.diff(bounds))).tolist():
        look = _look_of(rows["ret"][bounds[asset] : bounds[asset + 1]], audit, _FEWEST_TO_JUDGE)
        if look:
            odd[asset] = look
    return odd


def _look_of(values: Floats, audit: Audit, fewest: int) -> _Look | None:
    """None where the values pass for decimal returns, or are too few to tell."""
    values = values[np.isfinite(values) & (values != 0)]
    if len(values) < fewest:
        return None
    limit = _LARGEST_OF_FEW if len(values) < _FEWEST_TO_JUDGE else _LARGEST_TYPICAL[audit.frequency]
    drifts = len(values) >= _FEWEST_FOR_DRIFT and np.median(values) > _LARGEST_DRIFT * limit
    if np.median(np.abs(values)) <= limit and not drifts:
        return None
    if (values > 0).mean() <= _NEARLY_ALL:
        return _Look.PERCENT
    # Prices wander. Gross returns scatter about 1, each as far from its neighbour as from 1.
    from_one = np.median(np.abs(values - 1))
    from_neighbour = np.median(np.abs(np.diff(values)))
    return _Look.GROSS if from_one < min(_NEAR_ONE, _SCATTER * from_neighbour) else _Look.PRICES


def refuse_other_prices(observed: Observed, audit: Audit) -> None:
    """Returns with their negative half dropped, or volumes under an unknown heading, would pass for prices."""
    rows = observed.rows
    prices = rows["price"]
    bounds = rows.bounds()
    lengths = np.diff(bounds)
    falls = np.bincount(rows.asset[(prices < 0) & (prices > -1)], minlength=len(rows.names))
    names = rows.names[(falls >= _FEWEST_TO_DOUBT) & (falls > _SHARE_OF_FALLS * lengths)]
    if len(names):
        raise DataError(
            f"{observed.name}: the values of {first_few(names, len(names))} are often negative, like returns and not "
            f"prices. Pass {audit.flag('kind')} returns, or keep each kind in its own file."
        )
    for asset in np.flatnonzero(lengths >= _FEWEST_TO_JUDGE).tolist():
        if _looks_like_volume(prices[bounds[asset] : bounds[asset + 1]][:_ROWS_OF_VOLUME], audit):
            raise DataError(
                f"{observed.name}: the values of {rows.names[asset]} are whole numbers that jump about, like "
                "volumes. Remove that column, or name the one with prices through --value-column."
            )


def _looks_like_volume(values: Floats, audit: Audit) -> bool:
    if values[0] % 1 != 0:
        return False
    large = values[values >= _SMALLEST_VOLUME]
    if len(large) < _FEWEST_TO_JUDGE or (large % 1).any():
        return False
    moves = np.abs(np.diff(np.log(large)))
    return bool(np.median(moves) > _LARGEST_TYPICAL[audit.frequency] / 2)
