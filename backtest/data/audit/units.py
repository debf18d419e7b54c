"""Bring values to simple decimal returns, and refuse what only passes for returns or for prices."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name
from backtest.data.audit.cells import Audit, name_cells
from backtest.data.observed import Observed
from backtest.data.store.rows import Rows

MISSING_CODES = (-99.99, -999.0, -999.99, -9999.0)
_SAMPLE = 200_000
_FEW, _MOST_OF_SOME, _SOME, _MANY = 3, 9, 12, 24  # values
_LARGEST_TYPICAL = {"monthly": 0.3, "weekly": 0.2, "daily": 0.15}  # no asset's median move is larger
_LARGEST_OF_FEW = 0.9
_LARGEST_DRIFT = 0.285  # of the largest typical move. Past it lie small percentages and penny prices.
_SMALL_AS_DECIMALS, _LARGE_AS_PRICES = 0.5, 5
_NEARLY_ALL, _SHARE_OF_FALLS = 0.98, 0.2
_NEAR_ONE, _SCATTER = 0.2, 1.5
_SMALLEST_VOLUME, _ROWS_OF_VOLUME = 1000, 250
_PRICES, _GROSS, _PERCENT = "are all positive", "are all near 1", "look like percentages"


def refuse_mixed_files(files: list[Observed], audit: Audit) -> None:
    """No one --unit or --kind is right for files that differ."""
    plain = [one for one in files if "ret" in one.rows.columns and not one.is_decimal]
    plain = [one for one in plain if not (one.meaning.says_percent or one.meaning.is_percent)]
    if len(plain) < 2 or audit.options.unit:
        return
    verdicts = {one.name: _misread_as(_sample(one.rows), audit, _SOME) for one in plain if len(one.rows) >= _SOME}
    odd = {name: verdict for name, verdict in verdicts.items() if verdict}
    if odd and len(odd) < len(verdicts):
        raise DataError(
            f"The values in {first_few(odd, len(odd))} {next(iter(odd.values()))}, unlike the decimal returns in the "
            "other files. Convert them, or leave those files out."
        )


def to_decimal_returns(observed: Observed, audit: Audit) -> None:
    """For sorted rows, timed in days."""
    rows = observed.rows
    if np.nanmin(rows["ret"], initial=0) <= max(MISSING_CODES):
        rows.columns["ret"] = np.where(np.isin(rows["ret"], MISSING_CODES), np.nan, rows["ret"])
    is_percent = _is_percent(observed, audit)
    if is_percent:
        rows.columns["ret"] = rows["ret"] / 100
    if observed.meaning.kind == "gross-returns":
        rows.columns["ret"] = (rows["ret"] - 1).round(15)
    if not observed.is_decimal:
        _refuse_other_values(observed, audit, is_percent)
        _drop_percent_stretches(rows, audit)
    if observed.meaning.is_log:
        with np.errstate(over="ignore"):
            rows.columns["ret"] = np.expm1(rows["ret"])


def _is_percent(observed: Observed, audit: Audit) -> bool:
    meaning, name, sample = observed.meaning, observed.name, _sample(observed.rows)
    if observed.is_decimal or not (meaning.is_percent or meaning.says_percent):
        return False
    is_small = np.nanmax(np.abs(sample), initial=0) < _SMALL_AS_DECIMALS
    if (
        meaning.says_percent
        and len(sample) >= _FEW
        and (is_small or (len(sample) >= _SOME and not _misread_as(sample, audit, _SOME)))
    ):
        raise DataError(
            f"{name}: the heading says percent, yet the values are as small as decimals. "
            f"Pass {audit.flag('unit')} percent or {audit.flag('unit')} decimal."
        )
    if is_small and len(sample) >= _MANY:
        audit.record.caveat(f"{name} was read as percentages, yet its values are as small as decimals.")
    is_like_prices = _misread_as(sample, audit, _MANY) == _PRICES and np.nanmedian(sample) > _LARGE_AS_PRICES
    if is_like_prices and meaning.kind != "gross-returns":
        raise DataError(
            f"{name}: the values {_PRICES} {_examples(observed.rows)}, like prices. Pass {audit.flag('kind')} prices."
        )
    return True


def _sample(rows: Rows) -> Floats:
    return rows["ret"][:: max(1, len(rows) // _SAMPLE)]


def _examples(rows: Rows) -> str:
    sizes = np.abs(rows["ret"][:_SAMPLE])
    return f"[{name_cells(rows, np.flatnonzero(sizes >= np.nanmedian(sizes)), 'ret', day_name, most=3)}]"


def _refuse_other_values(observed: Observed, audit: Audit, was_percent: bool) -> None:
    rows, options, kind, unit = observed.rows, audit.options, audit.flag("kind"), audit.flag("unit")
    odd = _odd_assets(rows, audit)
    is_odd = np.isin(rows.asset, list(odd)) if odd else np.zeros(0, bool)
    others = _sample(rows.take(~is_odd) if odd else rows)
    of_others = _misread_as(others, audit, _FEW)
    verdict = of_others or next(iter(odd.values()), None)
    if verdict is None or (options.unit == "decimal" and (verdict == _PERCENT or options.kind == "returns")):
        return
    if of_others is None and np.count_nonzero(~np.isnan(others)) >= _FEW:
        otherwise = f", or {kind} returns {unit} decimal if they are right"
        if observed.has_signs and verdict == _PERCENT:
            otherwise += f", or {unit} percent if they only lack the others' percent signs"
        names = first_few(rows.names[list(odd)], len(odd))
        cells = f"the values of {names} {verdict} {_examples(rows.take(is_odd))}"
        audit.reject("assets unlike the others' decimal returns", cells, otherwise)
        rows["ret"][is_odd] = np.nan
        return
    advice = {
        _PERCENT: f"not decimal returns. Pass {unit} percent, or {unit} decimal if they are right.",
        _GROSS: f"like 1 plus a return. Pass {kind} gross-returns, or {kind} prices if they are prices.",
        _PRICES: f"like prices and not decimal returns. Pass {kind} prices, or {unit} percent for percentages.",
    }[verdict]
    if was_percent:
        advice = "even when divided by 100. If they are basis points, convert them first."
    raise DataError(f"{observed.name}: the values {verdict} {_examples(rows)}, {advice}")


def _drop_percent_stretches(rows: Rows, audit: Audit) -> None:
    """Dropping only the impossible values of a stretch or a date in percent would keep the others, as returns."""
    returns, stretches, limit = rows["ret"], [], _LARGEST_TYPICAL[audit.frequency]
    impossible = np.flatnonzero(returns < -1)
    if not len(impossible):
        return
    bounds, window = rows.bounds(), np.ones(_SOME)
    for asset in np.unique(rows.asset[impossible]).tolist():
        own = returns[bounds[asset] : bounds[asset + 1]]
        is_large = np.abs(own) > limit
        large, rises = (np.convolve(flags, window) for flags in (is_large, is_large & (own > 0)))
        is_inside = np.convolve((large >= _MOST_OF_SOME) & (rises >= _FEW), window, "valid") > 0
        if (own[is_inside] < -1).any():
            first, last = np.flatnonzero(is_inside & is_large)[[0, -1]]
            days = rows.time[bounds[asset] + np.array([first, last])]
            stretches.append(f"{rows.names[asset]} from {day_name(days[0])} to {day_name(days[1])}")
            own[first : last + 1] = np.nan
    for day in np.unique(rows.time[returns < -1])[:_MANY].tolist():
        sizes = np.abs(returns[is_on_day := rows.time == day])
        if (sizes > limit).sum() > max(_FEW, int((sizes <= limit).sum())):
            stretches.append(f"every asset on {day_name(day)}")
            returns[is_on_day] = np.nan
    if stretches:
        audit.reject(f"stretches that {_PERCENT}", first_few(stretches, len(stretches)))


def _odd_assets(rows: Rows, audit: Audit) -> dict[int, str]:
    """The assets whose own values are no returns."""
    limit = _LARGEST_TYPICAL[audit.frequency] * 2
    large = np.bincount(rows.asset[(rows["ret"] > limit) | (rows["ret"] < -limit)], minlength=len(rows.names))
    bounds = rows.bounds()
    suspects = np.flatnonzero((large >= _SOME) & (2 * large > np.diff(bounds))).tolist()
    verdicts = {asset: _misread_as(rows["ret"][bounds[asset] : bounds[asset + 1]], audit, _SOME) for asset in suspects}
    return {asset: verdict for asset, verdict in verdicts.items() if verdict}


def _misread_as(values: Floats, audit: Audit, least: int) -> str | None:
    values = values[np.isfinite(values) & (values != 0)]
    if len(values) < least:
        return None
    limit = _LARGEST_OF_FEW if len(values) < _SOME else _LARGEST_TYPICAL[audit.frequency]
    drifts = len(values) >= _MANY and np.median(values) > _LARGEST_DRIFT * limit
    if np.median(np.abs(values)) <= limit and not drifts:
        return None
    if (values > 0).mean() <= _NEARLY_ALL:
        return _PERCENT
    # Prices wander. Gross returns scatter about 1, each as far from its neighbour as from 1.
    from_one, from_neighbour = np.median(np.abs(values - 1)), np.median(np.abs(np.diff(values)))
    return _GROSS if from_one < min(_NEAR_ONE, _SCATTER * from_neighbour) else _PRICES


def refuse_other_prices(observed: Observed, audit: Audit) -> None:
    """Returns with their negative half dropped, or volumes under an unknown heading, would pass for prices."""
    rows, prices = observed.rows, observed.rows["price"]
    bounds = rows.bounds()
    lengths, falls = np.diff(bounds), np.bincount(rows.asset[(prices < 0) & (prices > -1)], minlength=len(rows.names))
    if len(names := rows.names[(falls >= _FEW) & (falls > _SHARE_OF_FALLS * lengths)]):
        raise DataError(
            f"{observed.name}: the values of {first_few(names, len(names))} are often negative, like returns and not "
            f"prices. Pass {audit.flag('kind')} returns, or keep each kind in its own file."
        )
    for asset in np.flatnonzero(lengths >= _SOME).tolist():
        own = prices[bounds[asset] : bounds[asset + 1]][:_ROWS_OF_VOLUME]
        if own[0] % 1 == 0 and (own := own[own >= _SMALLEST_VOLUME]).size >= _SOME and not (own % 1).any():
            moves = np.abs(np.diff(np.log(own)))
            if np.median(moves) > _LARGEST_TYPICAL[audit.frequency] / 2:
                raise DataError(
                    f"{observed.name}: the values of {rows.names[asset]} are whole numbers that jump about, like "
                    "volumes. Remove that column, or name the one with prices through --value-column."
                )
