"""A window's centred returns X, Gram matrix and spectrum, computed once for all the estimators that see it."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.spans import PERIOD_NAMES
from backtest.strategies.covariance import Basis
from backtest.strategies.lapack import Tridiagonal
from backtest.strategies.window import Window

_NULL = 1e-13  # of the largest eigenvalue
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


def centred(window: Window) -> Floats:
    return window.shared("centred", lambda: window.centred)


def gram(window: Window) -> Floats:
    return window.shared("small gram", lambda: small_gram(centred(window)))


def spectrum(window: Window) -> Spectrum:
    return window.shared("spectrum", lambda: spectrum_of(centred(window), gram(window)))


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
