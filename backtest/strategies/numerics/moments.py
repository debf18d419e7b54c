"""A window's centred returns X, Gram matrix and spectrum, computed once for all the estimators that see it.

Where a backtest links a window to the one before it, the means and the Gram matrix are updated from that one's.
"""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import PERIOD_NAMES
from backtest.strategies.covariance import Basis
from backtest.strategies.lapack import Tridiagonal
from backtest.strategies.window import Before, Window

_NULL = 1e-13  # of the largest eigenvalue
_MOST_UPDATED = 0.3  # of the rows and columns together
_COMPILED_FROM = 300  # rows of the Gram matrix; below this, importing numba takes longer than it saves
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


def means(window: Window) -> Floats:
    def compute() -> Floats:
        before = _to_update(window, "means")
        return _updated_means(window, before) if before else np.add.reduce(window.returns) / len(window.returns)

    return window.shared("means", compute)


def centred(window: Window) -> Floats:
    return window.shared("centred", lambda: window.returns - means(window))


def gram(window: Window) -> Floats:
    """The `small_gram` of X."""

    def compute() -> Floats:
        before = _to_update(window, "small gram")
        return _updated_gram(window, before) if before else small_gram(centred(window))

    return window.shared("small gram", compute)


def squared_lengths(window: Window) -> Floats:
    """Of the rows of X."""
    if window.before is None:
        return np.einsum("tj,tj->t", centred(window), centred(window))
    returns, centre = window.returns, means(window)  # X itself may never be needed
    return np.einsum("tj,tj->t", returns, returns) - 2 * (returns @ centre) + centre @ centre


def spectrum(window: Window) -> Spectrum:
    def compute() -> Spectrum:
        periods, assets = window.returns.shape
        return spectrum_of(centred(window) if assets > periods else window.returns, gram(window))

    return window.shared("spectrum", compute)


def _to_update(window: Window, key: str) -> Before | None:
    """The window before, if it has that moment and differs so little that an update is less work."""
    before, (periods, assets) = window.before, window.returns.shape
    if before is None or key not in before.memo or max(assets, before.returns.shape[1]) > periods:
        return None
    changed = 2 * before.shift / periods + np.count_nonzero(before.columns < 0) / assets
    return before if changed < _MOST_UPDATED else None


def _updated_means(window: Window, before: Before) -> Floats:
    returns, columns, periods = window.returns, before.columns, len(window.returns)
    change = returns[periods - before.shift :].sum(axis=0) - before.returns[: before.shift].sum(axis=0)[columns]
    updated, is_new = before.memo["means"][columns] + change / periods, columns < 0
    updated[is_new] = returns[:, is_new].mean(axis=0)
    return updated


def _updated_gram(window: Window, before: Before) -> Floats:
    """X'X = R'R - n m m', so add the new rows and the old means, and take away the old rows and the new means."""
    returns, columns, root = window.returns, before.columns, np.sqrt(len(window.returns))
    added = np.vstack([returns[len(returns) - before.shift :], root * before.memo["means"][columns]])
    removed = np.vstack([before.returns[: before.shift, columns], root * means(window)])
    updated = np.vstack([added, removed]).T @ np.vstack([added, -removed])
    earlier = before.memo["small gram"]
    is_same = np.array_equal(columns, np.arange(len(earlier)))
    updated += earlier if is_same else earlier.take(columns, axis=0).take(columns, axis=1)
    if len(new := np.flatnonzero(columns < 0)):
        rows = (returns[:, new] - means(window)[new]).T @ returns
        updated[new], updated[:, new] = rows, rows.T
    return updated


def small_gram(centred: Floats) -> Floats:
    """X'X or XX', whichever is smaller. They have the same non-null eigenvalues."""
    periods, assets = centred.shape
    return centred.T @ centred if assets <= periods else centred @ centred.T


def spectrum_of(centred: Floats, gram: Floats) -> Spectrum:
    """From X and its `small_gram`. Only the shape of X is read unless J > n."""
    (periods, assets), freedom = centred.shape, len(centred) - 1
    values, core, reduction = _eigenpairs(gram / freedom, min(assets, freedom))
    if assets > periods:
        return Spectrum(values, Basis(core / np.sqrt(freedom * values), reduction, centred), assets, freedom)
    return Spectrum(values, Basis(core, reduction), assets, freedom)


def _eigenpairs(matrix: Floats, most: int) -> tuple[Floats, Floats, Tridiagonal | None]:
    """At most `most` non-null eigenvalues, with the vectors of the matrix or else those of its reduction."""

    def non_null(values: Floats) -> Floats:
        return values[-min(most, int(np.count_nonzero(values > _NULL * values[-1]))) :]

    if len(matrix) >= _COMPILED_FROM:
        from backtest.strategies.numerics.kernels.eigenvectors import tridiagonal_vectors

        reduction = Tridiagonal.of(matrix)
        every = reduction.eigenvalues()
        values = non_null(every)
        if np.diff(every[-len(values) - 1 :]).min() > _DISTINCT * values[-1]:
            return values, tridiagonal_vectors(reduction.diagonal, reduction.off_diagonal, values), reduction
    every, vectors = np.linalg.eigh(matrix)
    values = non_null(every)
    return values, vectors[:, -len(values) :], None
