"""A window's centred returns X, Gram matrix and spectrum, computed once for all the estimators that see it.

Where a backtest links a window to the one before it, the means and the Gram matrices are updated from that one's.
"""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.core.time.spans import PERIOD_NAMES
from backtest.strategies.covariance import Basis
from backtest.strategies.lapack import Tridiagonal
from backtest.strategies.window import Window

_NULL = 1e-13  # of the largest eigenvalue
_MOST_UPDATED = 0.3  # of the rows and columns together: past this, an update is no less work
_MEANS = "means"
_GRAM = "small gram"
_BEFORE = "window before"
_FADING = "fading grams"
_FADING_BEFORE = "fading grams before"
_REDUCED_FROM = 128  # rows of the Gram matrix; below this, leaving its vectors as a product saves too little
_COMPILED_FROM = 300  # rows; below this, importing numba takes longer than it saves
_DISTINCT = 1e-9  # a gap between eigenvalues, over the largest, that leaves their vectors seven good digits


class Spectrum(NamedTuple):
    """The min(J, m) non-null eigenvalues of S = X'X / m, ascending, and their vectors."""

    values: Floats
    basis: Basis
    assets: int
    freedom: int  # m = n - 1


def require(window: Window, periods: int, method: str) -> None:
    """Refuse a window that is too short for `method`."""
    if len(window.returns) < periods:
        raise EstimationError(f"{method} needs a --window of at least {periods} {PERIOD_NAMES[window.frequency]}s")


class _Before(NamedTuple):
    """What an earlier window knew of a later one's J assets. `columns` has each one's column there, or -1."""

    leaving: Floats  # (shift, J), its rows that the later window lacks
    means: Floats  # (J,)
    gram: Floats  # over its own assets
    columns: Ints


class _FadingBefore(NamedTuple):
    """As `_Before`, for the earlier window's results of `fading_gram`."""

    leaving: Floats
    grams: dict[float, Floats]  # by memory
    columns: Ints


def follow(window: Window, earlier: Window, shift: int, columns: Ints) -> None:
    """Have the window's means and Gram matrices updated from an earlier one's, if that has them and it saves work.

    Both have n rows, and the earlier one's from `shift` on are this one's first. (J,) `columns` has each asset's
    column there, or -1 unless its returns in those rows are the very same.
    """
    periods, assets = window.returns.shape
    changed = 2 * shift / periods + np.count_nonzero(columns < 0) / assets
    if changed >= _MOST_UPDATED or max(assets, earlier.returns.shape[1]) > periods:
        return
    leaving = earlier.returns[:shift, columns]
    if _GRAM in earlier.memo:
        window.memo[_BEFORE] = _Before(leaving, means(earlier)[columns], gram(earlier), columns)
    if _FADING in earlier.memo:
        window.memo[_FADING_BEFORE] = _FadingBefore(leaving, earlier.memo[_FADING], columns)


def means(window: Window) -> Floats:
    """(J,)."""

    def compute() -> Floats:
        before = window.memo.get(_BEFORE)
        return _updated_means(window, before) if before else np.add.reduce(window.returns) / len(window.returns)

    return window.shared(_MEANS, compute)


def centred(window: Window) -> Floats:
    """(n, J): X."""
    return window.shared("centred", lambda: window.returns - means(window))


def gram(window: Window) -> Floats:
    """The `small_gram` of X."""

    def compute() -> Floats:
        before = window.memo.get(_BEFORE)
        return _updated_gram(window, before) if before else small_gram(centred(window))

    return window.shared(_GRAM, compute)


def fading_weights(periods: int, memory: float) -> Floats:
    """(n,), oldest first. The last is 1, and each other is `memory` times the next."""
    return memory ** np.arange(periods - 1.0, -1, -1)


def weighted_gram(returns: Floats, weights: Floats) -> Floats:
    """(J, J): R' diag(weights) R."""
    weighted = returns * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def fading_gram(window: Window, memory: float) -> Floats:
    """The read-only `weighted_gram` of the returns, which are not centred, with `fading_weights`."""
    grams = window.memo.setdefault(_FADING, {})
    if memory not in grams:
        before = window.memo.get(_FADING_BEFORE)
        if before and memory in before.grams:
            grams[memory] = _updated_fading_gram(window.returns, memory, before)
        else:
            grams[memory] = weighted_gram(window.returns, fading_weights(len(window.returns), memory))
        grams[memory].setflags(write=False)
    return grams[memory]


def squared_lengths(window: Window) -> Floats:
    """(n,), of the rows of X."""
    if _BEFORE not in window.memo:
        return np.einsum("tj,tj->t", centred(window), centred(window))
    returns = window.returns  # X itself may never be needed
    centre = means(window)
    return np.einsum("tj,tj->t", returns, returns) - 2 * (returns @ centre) + centre @ centre


def spectrum(window: Window) -> Spectrum:
    def compute() -> Spectrum:
        periods, assets = window.returns.shape
        return spectrum_of(centred(window) if assets > periods else window.returns, gram(window))

    return window.shared("spectrum", compute)


def _updated_means(window: Window, before: _Before) -> Floats:
    returns = window.returns
    entering = returns[len(returns) - len(before.leaving) :]
    updated = before.means + (entering.sum(axis=0) - before.leaving.sum(axis=0)) / len(returns)
    is_new = before.columns < 0
    updated[is_new] = returns[:, is_new].mean(axis=0)
    return updated


def _updated_gram(window: Window, before: _Before) -> Floats:
    """X'X = R'R - n m m', so add the new rows and the old means, and take away the old rows and the new means."""
    returns = window.returns
    columns = before.columns
    root = np.sqrt(len(returns))
    added = np.vstack([returns[len(returns) - len(before.leaving) :], root * before.means])
    removed = np.vstack([before.leaving, root * means(window)])
    updated = np.vstack([added, removed]).T @ np.vstack([added, -removed])
    updated += _in_order(before.gram, columns)
    new = np.flatnonzero(columns < 0)
    if len(new):
        rows = (returns[:, new] - means(window)[new]).T @ returns
        updated[new] = rows
        updated[:, new] = rows.T
    return updated


def _updated_fading_gram(returns: Floats, memory: float, before: _FadingBefore) -> Floats:
    """Fade the old matrix, add the new rows, and take away the old ones at the weights that they have faded to."""
    periods = len(returns)
    shift = len(before.leaving)
    weights = fading_weights(shift + periods, memory)
    moved = np.vstack([before.leaving, returns[periods - shift :]])
    signed_weights = np.concatenate([-weights[:shift], weights[periods:]])
    updated = (moved.T * signed_weights) @ moved
    updated += memory**shift * _in_order(before.grams[memory], before.columns)
    new = np.flatnonzero(before.columns < 0)
    if len(new):
        rows = (returns[:, new].T * weights[shift:]) @ returns
        updated[new] = rows
        updated[:, new] = rows.T
    return updated


def _in_order(gram: Floats, columns: Ints) -> Floats:
    """An earlier window's matrix over a later one's assets. The rows and columns of new assets mean nothing."""
    is_same = np.array_equal(columns, np.arange(len(gram)))
    return gram if is_same else gram.take(columns, axis=0).take(columns, axis=1)


def small_gram(centred: Floats) -> Floats:
    """X'X or XX', whichever is smaller. They have the same non-null eigenvalues."""
    periods, assets = centred.shape
    return centred.T @ centred if assets <= periods else centred @ centred.T


def spectrum_of(centred: Floats, gram: Floats) -> Spectrum:
    """From X and its `small_gram`. Only the shape of X is read unless J > n."""
    periods, assets = centred.shape
    freedom = periods - 1
    values, core, reduction = _eigenpairs(gram / freedom, min(assets, freedom))
    if assets > periods:
        return Spectrum(values, Basis(core / np.sqrt(freedom * values), reduction, centred), assets, freedom)
    return Spectrum(values, Basis(core, reduction), assets, freedom)


def _eigenpairs(matrix: Floats, most: int) -> tuple[Floats, Floats, Tridiagonal | None]:
    """At most `most` non-null eigenvalues, with the vectors of the matrix or else those of its reduction."""

    def non_null(values: Floats) -> Floats:
        return values[-min(most, int(np.count_nonzero(values > _NULL * values[-1]))) :]

    reduction = Tridiagonal.of(matrix) if len(matrix) >= _REDUCED_FROM else None
    if reduction and len(matrix) >= _COMPILED_FROM:
        from backtest.strategies.numerics.kernels.eigenvectors import tridiagonal_vectors

        every = reduction.eigenvalues()
        values = non_null(every)
        if np.diff(every[-len(values) - 1 :]).min() > _DISTINCT * values[-1]:
            return values, tridiagonal_vectors(reduction.diagonal, reduction.off_diagonal, values), reduction
    every, vectors = reduction.eigenpairs() if reduction else np.linalg.eigh(matrix)
    values = non_null(every)
    return values, vectors[:, -len(values) :], reduction
