"""A window's centred returns X, Gram matrix and spectrum, computed once for all the estimators that see it.

Where a backtest links a window to the one before it, the means and the Gram matrix are updated from that one's.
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


class _Before(NamedTuple):
    """What an earlier window knew of a later one's J assets. `columns` has each one's column there, or -1."""

    leaving: Floats  # (shift, J), its rows that the later window lacks
    means: Floats  # (J,)
    gram: Floats  # over its own assets
    columns: Ints


def follow(window: Window, earlier: Window, shift: int, columns: Ints) -> None:
    """Have the window's means and Gram matrix updated from an earlier one's, if that has them and it saves work.

    Both have n rows, and the earlier one's from `shift` on are this one's first. (J,) `columns` has each asset's
    column there, or -1 unless its returns in those rows are the very same.
    """
    periods, assets = window.returns.shape
    if _GRAM not in earlier.memo or max(assets, earlier.returns.shape[1]) > periods:
        return
    changed = 2 * shift / periods + np.count_nonzero(columns < 0) / assets
    if changed < _MOST_UPDATED:
        leaving = earlier.returns[:shift, columns]
        window.memo[_BEFORE] = _Before(leaving, means(earlier)[columns], gram(earlier), columns)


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
    is_same = np.array_equal(columns, np.arange(len(before.gram)))
    updated += before.gram if is_same else before.gram.take(columns, axis=0).take(columns, axis=1)
    new = np.flatnonzero(columns < 0)
    if len(new):
        rows = (returns[:, new] - means(window)[new]).T @ returns
        updated[new] = rows
        updated[:, new] = rows.T
    return updated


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
