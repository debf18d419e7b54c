"""When a backtest starts, and the assets that it holds at each trade."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints, Names
from backtest.core.digests import digest
from backtest.core.errors import DataError, SettingsError, first_few
from backtest.core.time.months import month_name
from backtest.engine.market.eligibility import GAPS, MISSING_SHARE, REASONS, TOO_YOUNG, Eligibility, Verdict
from backtest.engine.market.exclusions import Exclusions
from backtest.engine.market.schedule import Bounds, Stop, month_end_stops
from backtest.engine.market.timing import Timing
from backtest.engine.settings import Settings

_ENOUGH_TO_START = 10  # assets. A portfolio of fewer says little about an estimator.
_MOST_UNMATCHED = 0.5  # of a list. With more, its identifiers are of another kind than the store's.


@dataclass(frozen=True)
class Formation:
    """A trade, and the assets on offer at it.

    Attributes:
        until: the next trade's stop, or the run's last.
        date: the stop's, as text.
        assets: (J,) codes, in order.
        caps, ranks: (J,) market caps, NaN where unknown, and ranks by them, with 0 for the largest.
    """

    stop: Stop
    until: Stop
    date: str
    assets: Ints
    caps: Floats
    ranks: Ints

    def held(self, top: int | None) -> Ints:
        """The codes of the `top` largest assets, or of all."""
        return self.assets[self.among(top)]

    def among(self, top: int | None) -> Flags | slice:
        """An index that picks those assets from any (J,) array."""
        return slice(None) if top is None or top >= len(self.assets) else self.ranks < top


@dataclass(frozen=True)
class Universe:
    """Every stop of a run, a formation for each one that trades, and who was left out at those."""

    stops: list[Stop]
    formations: list[Formation]
    bounds: Bounds
    exclusions: Exclusions | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"exclusions": None}  # workers do not need them

    @cached_property
    def largest(self) -> int:
        return max(len(formation.assets) for formation in self.formations)

    def ever_held(self, count: int) -> Flags:
        """A mask over the store's `count` assets."""
        held = np.zeros(count, bool)
        for formation in self.formations:
            held[formation.assets] = True
        return held


class Selection:
    """Applies --random, and then --top, to the eligible assets."""

    def __init__(self, eligibility: Eligibility, timing: Timing, settings: Settings, names: Names) -> None:
        self._eligibility = eligibility
        self._calendar = timing.of_ledger
        self._settings = settings
        self._draws: Ints | None = None
        if settings.random:  # each asset keeps its draw, so the universe changes only as assets come and go
            digests = np.array([digest(settings.seed, name) for name in names])
            self._draws = digests.argsort().argsort()  # their ranks

    def formation(self, stop: Stop, until: Stop) -> Formation:
        """It may have fewer assets than were asked for, or none."""
        verdict = self._eligibility.at(stop)
        return self.among(verdict.assets, verdict.caps, stop, until)

    def among(self, assets: Ints, caps: Floats, stop: Stop, until: Stop) -> Formation:
        """From (J,) eligible assets and their caps."""
        chosen = np.arange(len(assets))
        if self._draws is not None:
            chosen = np.sort(self._draws[assets].argsort()[: self._settings.random])
        ranks = np.zeros(len(chosen), int)
        if self._settings.top:
            ranks[(-caps[chosen]).argsort(kind="stable")] = np.arange(len(chosen))
            is_held = ranks < self._settings.top[-1]
            chosen = chosen[is_held]
            ranks = ranks[is_held]
        return Formation(stop, until, self._calendar.name(stop.day), assets[chosen], caps[chosen], ranks)


def chosen_assets(choice: Path | tuple[str, ...] | None, names: Names, notes: list[str]) -> Flags | None:
    """The mask of the assets that --assets lists."""
    if choice is None:
        return None
    from backtest.data.identifiers import match_identifiers
    from backtest.data.readers.user_tables.assets import read_assets

    if isinstance(choice, Path) and not choice.exists() and match_identifiers([str(choice)], list(names)):
        raise DataError(f"--assets takes a file, and {choice} is an asset. In Python, pass a list of identifiers.")
    listed = list(dict.fromkeys(read_assets(choice, list(names)) if isinstance(choice, Path) else choice))
    matched = match_identifiers(listed, list(names))
    strangers = [name for name in listed if name not in matched]
    if strangers:
        text = (
            f"--assets lists {len(strangers):,} that the store does not have: {first_few(strangers, len(strangers))}."
        )
        if len(strangers) >= _MOST_UNMATCHED * len(listed):
            raise DataError(f"{text} Use the store's identifiers.")
        notes.append(text)
    return np.isin(names, list(matched.values()))


def defer_start(
    eligibility: Eligibility, timing: Timing, settings: Settings, bounds: Bounds, notes: list[str]
) -> Bounds:
    """Begin at the first month-end with enough eligible assets. Where none has, begin at the first with any."""
    counts = []
    for stop in month_end_stops(timing.of_ledger, bounds.first, bounds.last - 1):
        verdict = eligibility.at(stop)
        counts.append(len(verdict.assets))
        needed = _needed_to_start(verdict, settings)
        if counts[-1] >= needed:
            waited = len(counts) - 1
            break
    else:
        needed = _fewest(settings)
        waited = next((months for months, count in enumerate(counts) if count >= needed), 0)
    if waited:
        start = month_name(bounds.first + waited + 1)
        notes.append(f"Returns start in {start}, once {needed} or more assets are eligible.")
    return replace(bounds, first=bounds.first + waited)


def _needed_to_start(verdict: Verdict, settings: Settings) -> int:
    """What --random or --top asks for. Without them ten, or half of the assets that are eligible or only too young."""
    if settings.random or settings.top:
        return _fewest(settings)
    too_young = np.count_nonzero(verdict.reasons == REASONS.index(TOO_YOUNG))
    half = math.ceil((len(verdict.assets) + too_young) / 2)
    return max(1, min(half, _ENOUGH_TO_START))


def select_universe(
    eligibility: Eligibility,
    timing: Timing,
    settings: Settings,
    stops: list[Stop],
    bounds: Bounds,
    names: Names,
    notes: list[str],
) -> Universe:
    """A formation for each of the stops that trades. One with too few assets is refused."""
    trades = [stop for stop in stops if stop.trades]
    selection = Selection(eligibility, timing, settings, names)
    formations = []
    verdicts = {}
    for stop, until in pairwise([*trades, stops[-1]]):
        verdict = verdicts[stop] = eligibility.at(stop)
        if len(verdict.assets) < _fewest(settings):
            raise _too_few(eligibility, timing, settings, stop, trades)
        formations.append(selection.among(verdict.assets, verdict.caps, stop, until))
    exclusions = Exclusions.of(verdicts)
    notes += exclusions.notes(names, len(trades))
    if settings.start is None:
        notes += _note_on_thin_start(formations)
    return Universe(stops, formations, bounds, exclusions)


def _note_on_thin_start(formations: list[Formation]) -> list[str]:
    """The start cannot wait for assets that are not yet listed. So say where a fuller universe begins."""
    enough = min(_ENOUGH_TO_START, math.ceil(max(len(one.assets) for one in formations) / 2))
    full = next(one for one in formations if len(one.assets) >= enough)
    if full is formations[0]:
        return []
    return [
        f"The first portfolio has only {len(formations[0].assets)} of the assets. "
        f"--start {month_name(full.stop.month + 1)} begins with {len(full.assets)}."
    ]


def universe_of(held: Ints, eligibility: Eligibility, timing: Timing, stop: Stop, bounds: Bounds) -> Universe:
    """One formation of exactly the (J,) sorted codes in `held`, whether they are eligible or not."""
    caps = eligibility.caps_of(held, stop)
    formation = Formation(stop, stop, timing.of_ledger.name(stop.day), held, caps, np.zeros(len(held), int))
    return Universe([stop], [formation], bounds)


def _fewest(settings: Settings) -> int:
    return settings.random or max(settings.top, default=1)


def _too_few(
    eligibility: Eligibility, timing: Timing, settings: Settings, stop: Stop, trades: list[Stop]
) -> SettingsError:
    counts = {one: len(eligibility.at(one).assets) for one in trades}
    option = ""
    if settings.random:
        option = "--random"
    elif settings.top:
        option = "--top"
    wanted = f", fewer than {option} {_fewest(settings)}" if option else ""
    said = [
        f"Only {counts[stop]} assets are eligible in {timing.of_ledger.name(stop.day)}{wanted} (the most at any trade "
        f"is {max(counts.values())})."
    ]
    reasons = Counter(eligibility.reasons(stop).values())
    if reasons:
        causes = [f"{why} ({count:,})" for why, count in reasons.most_common()]
        said.append(f"Each of the others {' or '.join(causes)}.")
    if TOO_YOUNG in reasons or GAPS in reasons:
        gaps = (
            "with no gap" if timing.window_spec.frequency == "monthly" else f"of which it may lack {MISSING_SHARE:.1%}"
        )
        said.append(f"An asset needs {timing.of_run.count(timing.min_history)} of returns {gaps}: see --min-history.")
    options = f"{option}, --start" if option else "--start"
    said.append(f"Change {options} or --end, or import what is missing.")
    last_short = max(one.month for one, count in counts.items() if count < _fewest(settings))
    if last_short + 1 < trades[-1].month:
        said.append(f"There are enough from --start {month_name(last_short + 2)}.")
    return SettingsError(" ".join(said))
