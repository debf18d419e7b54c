"""Ledoit and Wolf's shrinkage of sample covariances. Each takes centred (n, J) data X."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance, Rescaled, Spectral, by_row, symmetric

# From the non-null eigenvalues, J and the degrees of freedom, to their shrunk values and that of the null ones.
Shrinker = Callable[[Floats, int, int], tuple[Floats, float]]

NEAR_SQUARE = (0.85, 1.15)  # range of J / (n - 1) in which the nonlinear formulas are unsafe
_UNRELIABLE_SHARE = 0.15
_LEAST_FREEDOM = 12


def small_gram(centred: Floats) -> Floats:
    """X'X or XX', whichever is smaller. They have the same non-null eigenvalues."""
    months, assets = centred.shape
    return centred.T @ centred if assets <= months else centred @ centred.T


def intensity(noise: float, distance: float, freedom: int) -> float:
    """The weight on a linear shrinkage target, (pi - rho) / (m gamma), within [0, 1]."""
    return float(np.clip(noise / (freedom * distance), 0, 1)) if distance > 0 else 1.0


def sampling_noise(centred: Floats, squared_norm: float, freedom: int) -> float:
    """pi: the summed asymptotic variances of the entries of S, given ||S||^2."""
    lengths = np.einsum("tj,tj->t", centred, centred)
    return float(lengths @ lengths / freedom - squared_norm)


def spectrum(centred: Floats, freedom: int) -> tuple[Floats, Floats]:
    """The min(J, m) non-null eigenvalues of S = X'X / m, ascending, and their (J, k) vectors."""
    months, assets = centred.shape
    values, vectors = eigh(small_gram(centred) / freedom, driver="evd", overwrite_a=True, check_finite=False)
    kept = min(assets, freedom, np.count_nonzero(values > 1e-13 * values[-1]))
    values, vectors = values[-kept:], vectors[:, -kept:]
    if assets > months:
        vectors = centred.T @ (vectors / np.sqrt(freedom * values))
    return values, vectors


def shrink_nonlinearly(centred: Floats, shrinker: Shrinker, guard: bool = True) -> Spectral:
    """Keep the sample eigenvectors and replace the eigenvalues."""
    months, assets = centred.shape
    freedom = months - 1
    if freedom < _LEAST_FREEDOM:
        raise EstimationError(f"nonlinear shrinkage needs a --window of at least {_LEAST_FREEDOM + 1} months")
    values, vectors = spectrum(centred, freedom)
    rank = len(values)
    is_deficient = rank < min(assets, freedom)
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_deficient and assets <= freedom:  # some assets are combinations of others
            shrunk, _ = shrinker(values, rank, freedom)
            rest = shrunk.min()
        else:  # null eigenvalues must not pass for real ones
            freedom = rank if is_deficient else freedom
            shrunk, rest = shrinker(values, assets, freedom)
    published = Spectral(vectors, shrunk, rest if rank < assets else shrunk[0])
    if not guard or not NEAR_SQUARE[0] < assets / freedom < NEAR_SQUARE[1]:
        return published
    return _guarded(published)


def _guarded(published: Spectral) -> Spectral:
    """Near J = n the smallest sample eigenvalues crowd against zero, and their shrunk values are noise.

    They take the median value of the next ones up, which also becomes a floor for the rest.
    """
    count = max(1, int(_UNRELIABLE_SHARE * len(published.values)))
    floor = float(np.median(published.values[count : 2 * count]))
    values = np.maximum(published.values, floor)
    values[:count] = floor
    changed = float(np.mean(values != published.values))
    return Spectral(published.vectors, values, floor, repair=changed, unrepaired=published)


def analytical(values: Floats, assets: int, freedom: int) -> tuple[Floats, float]:
    """Ledoit and Wolf (2020): an Epanechnikov kernel estimate of the spectrum and its Hilbert transform."""
    ratio, h, root5 = assets / freedom, freedom ** (-1 / 3), np.sqrt(5)
    widths = h * values
    x = (values[:, None] - values) / widths
    kernel = 3 / (4 * root5) * (1 - x**2 / 5)
    density = (np.maximum(kernel, 0) / widths).mean(axis=1)
    logs = np.log(np.abs((root5 - x) / (root5 + x)))
    transform = -0.3 * x + np.where(np.isfinite(logs), kernel * logs, 0)
    far = np.abs(x) > 3e5  # the two terms cancel to noise here, so their series takes over
    transform[far] = -1 / x[far] - 1 / x[far] ** 3
    hilbert = (transform / widths).mean(axis=1) / np.pi
    if assets <= freedom:
        scaled = np.pi * ratio * values
        return values / ((scaled * density) ** 2 + (1 - ratio - scaled * hilbert) ** 2), np.nan
    at_zero = 0.3 / h**2 + 3 / (4 * root5 * h) * (1 - 1 / (5 * h**2)) * np.log((1 + root5 * h) / (1 - root5 * h))
    rest = 1 / ((ratio - 1) * at_zero * np.mean(1 / values))
    return 1 / (np.pi**2 * values * (density**2 + hilbert**2)), float(rest)


def quadratic_inverse(values: Floats, assets: int, freedom: int) -> tuple[Floats, float]:
    """Ledoit and Wolf (2022): smooth the inverse eigenvalues, then restore the trace."""
    ratio, inverse = assets / freedom, 1 / values
    h = (min(ratio**2, ratio**-2) / assets) ** 0.35
    gaps = inverse - inverse[:, None]
    kernel = inverse / (gaps**2 + (h * inverse) ** 2)
    theta = (kernel * gaps).mean(axis=1)
    amplitude = theta**2 + (kernel * h * inverse).mean(axis=1) ** 2
    if assets <= freedom:
        shrunk = values / ((1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * theta + ratio**2 * amplitude)
        rest = 0.0
    else:
        shrunk, rest = values / amplitude, 1 / ((ratio - 1) * inverse.mean())
    rescale = values.sum() / (shrunk.sum() + rest * (assets - len(values)))
    return shrunk * rescale, float(rest * rescale)


@dataclass
class _Stretched(Covariance):
    """Sigma = A C A, where A multiplies lengths along a unit `direction` by `stretch`."""

    inner: Covariance
    direction: Floats
    stretch: float

    def solve(self, right: Floats) -> Floats:
        shrunk = _stretch(right, self.direction, 1 / self.stretch)
        return _stretch(self.inner.solve(shrunk), self.direction, 1 / self.stretch)

    def matrix(self) -> Floats:
        half = _stretch(self.inner.matrix(), self.direction, self.stretch)
        return symmetric(_stretch(half.T, self.direction, self.stretch))


def _stretch(columns: Floats, direction: Floats, factor: float) -> Floats:
    return columns + (factor - 1) * by_row(direction, columns) * (direction @ columns)


def shrink_around_market(centred: Floats, shrinker: Shrinker, guard: bool = True) -> Covariance:
    """Whiten by the single-index model T, shrink, and colour again: T^(1/2) NL(X T^(-1/2)) T^(1/2).

    Any root of T gives the same result. This one is a diagonal times a rank-one stretch.
    """
    freedom = len(centred) - 1
    market = centred.mean(axis=1)
    loadings = centred.T @ market / np.sqrt(freedom * (market @ market))
    variances = np.einsum("tj,tj->j", centred, centred) / freedom
    scale = np.sqrt(np.maximum(variances - loadings**2, 1e-6 * variances))
    length = float(np.linalg.norm(loadings / scale))
    direction, stretch = loadings / scale / length, float(np.hypot(1, length))
    inner = shrink_nonlinearly(_stretch((centred / scale).T, direction, 1 / stretch).T, shrinker, guard)

    def coloured(white: Covariance) -> Covariance:
        return Rescaled(_Stretched(white, direction, stretch), scale)

    unrepaired = coloured(inner.unrepaired) if inner.unrepaired else None
    return replace(coloured(inner), repair=inner.repair, unrepaired=unrepaired)
