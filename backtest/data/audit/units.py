"""Bring a file's values to simple decimal returns, and refuse what only passes for them."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import DataError, first_few
from backtest.core.months import day_name
from backtest.data.audit.cells import Audit, name_cells
from backtest.data.observed import Observed
from backtest.data.rows import Rows

MISSING_CODES = (-99.99, -999.0, -999.99, -9999.0)
_SAMPLE = 200_000
_FEW, _SOME, _MANY = 3, 12, 24  # values
_MOST_OF_SOME, _SHARE_OF_FALLS = 9, 0.2
_SMALLEST_VOLUME, _ROWS_OF_VOLUME = 1000, 250
_LARGEST_TYPICAL = {"monthly": 0.3, "weekly": 0.2, "daily": 0.15}  # no asset's median move is larger
_LARGEST_OF_FEW = 0.9
_SMALL_AS_DECIMALS = 0.5
_PRICES, _GROSS, _PERCENT = "prices", "gross", "percent"


def to_decimal_returns(observed: Observed, audit: Audit) -> None:
    """For sorted rows, timed in days."""
    rows, meaning, unit = observed.rows, observed.meaning, audit.options.unit
    if np.nanmin(rows["ret"], initial=0) <= max(MISSING_CODES):
        rows.columns["ret"] = np.where(np.isin(rows["ret"], MISSING_CODES), np.nan, rows["ret"])
    is_percent = meaning.is_percent and not observed.is_decimal
    if meaning.says_percent and not observed.is_decimal:
        is_percent = _misread_as(_sample(rows)["ret"], audit, _FEW) is not None
        if not is_percent:
            raise DataError(
                f"{observed.name}: the heading says percent, yet the values are as small as decimals. "
                "Pass --unit percent or --unit decimal."
            )
    if is_percent:
        sample = _sample(rows)["ret"]
        if unit and len(sample) >= _MANY and np.nanmax(np.abs(sample), initial=0) < _SMALL_AS_DECIMALS:
            audit.record.caveat(f"{observed.name} was read as percentages, as asked, yet is as small as decimals.")
        if (
            _misread_as(sample, audit, _MANY) == _PRICES
            and np.nanmedian(sample) > 5
            and meaning.kind != "gross-returns"
        ):
            raise DataError(
                f"{observed.name}: the values are all positive {_typical(rows)}, like prices. Pass --kind prices."
            )
        rows.columns["ret"] = rows["ret"] / 100
    if meaning.kind == "gross-returns":
        rows.columns["ret"] = (rows["ret"] - 1).round(15)
    if not observed.is_decimal:
        _refuse_other_values(observed, audit, is_percent)
        _drop_percent_stretches(rows, audit)
    if meaning.is_log:
        with np.errstate(over="ignore"):
            rows.columns["ret"] = np.expm1(rows["ret"])


def _sample(rows: Rows) -> Rows:
    return rows.take(slice(None, None, max(1, len(rows) // _SAMPLE)))


def _typical(rows: Rows) -> str:
    sizes = np.abs((sample := _sample(rows))["ret"])
    return f"[{name_cells(sample, np.flatnonzero(sizes >= np.nanmedian(sizes)), 'ret', day_name, most=3)}]"


def _refuse_other_values(observed: Observed, audit: Audit, was_percent: bool) -> None:
    rows, options, name = observed.rows, audit.options, observed.name
    odd = _odd_assets(rows, audit)
    others = _sample(rows.take(~np.isin(rows.asset, list(odd))) if odd else rows)["ret"]
    verdict = _misread_as(others, audit, _FEW)
    is_partial = bool(odd) and verdict is None and np.count_nonzero(~np.isnan(others)) >= _FEW
    verdicts = set(odd.values()) if is_partial else {verdict or next(iter(odd.values()), None)}
    if verdicts == {None} or (options.unit == "decimal" and (verdicts == {_PERCENT} or options.kind == "returns")):
        return
    like = "look like percentages" if verdicts == {_PERCENT} else "are all positive"
    if is_partial:
        strays = np.isin(rows.asset, list(odd))
        names = first_few(rows.names[list(odd)], len(odd))
        if options.drop_invalid:
            audit.record.caveat(f"Read as missing: all the values of {names}, which {like}.")
            rows["ret"][strays] = np.nan
            return
        signed = " --unit percent applies to the columns without percent signs." if observed.has_signs else ""
        raise DataError(
            f"{name}: the values of {names} {like} {_typical(rows.take(strays))}, unlike the decimal returns of the "
            f"others.{signed} Correct them, pass --drop-invalid to leave them out, or pass "
            "--kind returns --unit decimal if they are right."
        )
    if was_percent:
        advice = "even as percentages. If they are basis points, divide them by 100 first."
    elif verdicts == {_PERCENT}:
        advice = "not decimal returns. Pass --unit percent, or --unit decimal if they are right."
    elif verdicts == {_GROSS}:
        advice = "like 1 plus a return. Pass --kind gross-returns, or --kind prices if they are prices near 1."
    else:
        advice = "like prices and not decimal returns. Pass --kind prices, or --unit percent for percentages."
    raise DataError(f"{name}: the values {like} {_typical(rows)}, {advice}")


def _drop_percent_stretches(rows: Rows, audit: Audit) -> None:
    """Dropping only the impossible values of a stretch in percent would keep the others, as returns."""
    returns, stretches = rows["ret"], []
    impossible = np.flatnonzero(returns < -1)
    bounds = rows.bounds() if len(impossible) else impossible
    for asset in np.unique(rows.asset[impossible]).tolist():
        own = returns[bounds[asset] : bounds[asset + 1]]
        is_large, window = np.abs(own) > _LARGEST_TYPICAL[audit.frequency], np.ones(_SOME)
        large, rises = (np.convolve(flags, window) for flags in (is_large, is_large & (own > 0)))
        is_inside = np.convolve((large >= _MOST_OF_SOME) & (rises >= _FEW), window, "valid") > 0
        if (own[is_inside] < -1).any():
            first, last = np.flatnonzero(is_inside & is_large)[[0, -1]]
            days = rows.time[bounds[asset] + np.array([first, last])]
            stretches.append(f"{rows.names[asset]} from {day_name(days[0])} to {day_name(days[1])}")
            own[first : last + 1] = np.nan
    if stretches:
        audit.reject("stretches that look like percentages", first_few(stretches, len(stretches)))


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
    drifts = len(values) >= _MANY and np.median(values) > limit / 3.5  # small percentages, or penny prices
    if np.median(np.abs(values)) <= limit and not drifts:
        return None
    if (values > 0).mean() <= 0.98:
        return _PERCENT
    # Prices wander. Gross returns scatter about 1, each as far from its neighbour as from 1.
    from_one, from_neighbour = np.median(np.abs(values - 1)), np.median(np.abs(np.diff(values)))
    return _GROSS if from_one < min(0.2, 1.5 * from_neighbour) else _PRICES


def refuse_other_prices(observed: Observed, audit: Audit) -> None:
    """Returns with their negative half dropped, or volumes under an unknown heading, would pass for prices."""
    rows, prices = observed.rows, observed.rows["price"]
    bounds = rows.bounds()
    lengths, falls = np.diff(bounds), np.bincount(rows.asset[(prices < 0) & (prices > -1)], minlength=len(rows.names))
    if len(names := rows.names[(falls >= _FEW) & (falls > _SHARE_OF_FALLS * lengths)]):
        raise DataError(
            f"{observed.name}: the values of {first_few(names, len(names))} are often negative, like returns and not "
            "prices. Pass --kind returns (or --daily-kind), or keep each kind in its own file."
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
