"""Ledoit and Wolf's shrinkage of sample covariances. Each takes centred (n, J) data X."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Covariance, Rescaled, Spectral, by_row, symmetric, unit_diagonal
from backtest.strategies.numerics.columns import sums_of_squares
from backtest.strategies.numerics.moments import Spectrum, small_gram, spectrum_of

# From the non-null eigenvalues, J and the degrees of freedom, to their shrunk values and that of the null ones.
Shrinker = Callable[[Floats, int, int], tuple[Floats, float]]

NEAR_SQUARE = (0.85, 1.15)  # range of J / (n - 1) in which the nonlinear formulas are unsafe
_UNRELIABLE_SHARE = 0.15  # of the eigenvalues, the smallest, within that range
_LEAST_OWN_VARIANCE = 1e-6  # share left to an asset that is the market itself
LEAST_PERIODS = 13  # with fewer, the analytical kernel reaches below zero
_FAR = 3e5  # kernel widths; here the two terms of the transform cancel to noise, so their series takes over
_KERNEL_CELLS = 16_000  # worked on at a time, so that they stay in the cache


def intensity(noise: float, distance: float, freedom: int) -> float:
    """The weight on a linear shrinkage target, (pi - rho) / (m gamma), within [0, 1]."""
    return min(max(float(noise / (freedom * distance)), 0.0), 1.0) if distance > 0 else 1.0


def shrink_nonlinearly(centred: Floats, shrinker: Shrinker, guard: bool = True) -> Spectral:
    """Keep the sample eigenvectors and replace the eigenvalues."""
    return shrink_spectrum(spectrum_of(centred, small_gram(centred)), shrinker, guard)


def shrunk_correlation(standard: Floats) -> Floats:
    """The analytically shrunk covariance of (n, J) standardised returns, rescaled to a unit diagonal."""
    return unit_diagonal(shrink_nonlinearly(standard - standard.mean(axis=0), analytical).matrix())


def shrink_spectrum(spectrum: Spectrum, shrinker: Shrinker, guard: bool = True) -> Spectral:
    """The covariance with the spectrum's vectors and shrunk values. `guard` repairs it near J = n."""
    values, basis, assets, freedom = spectrum
    rank = len(values)
    is_deficient = rank < min(assets, freedom)
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_deficient and assets <= freedom:  # some assets are combinations of others
            shrunk, _ = shrinker(values, rank, freedom)
            rest = shrunk.min()
        else:  # null eigenvalues must not pass for real ones
            freedom = rank if is_deficient else freedom
            shrunk, rest = shrinker(values, assets, freedom)
    published = Spectral(basis, shrunk, rest if rank < assets else shrunk[0])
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
    return Spectral(published.basis, values, floor, repair=changed, unrepaired=published)


def _epanechnikov(points: Floats, values: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """The kernel density of `values` at `points`, and its Hilbert transform."""
    root5 = np.sqrt(5)
    weights = 1 / (len(values) * widths)
    x = points[:, None] - values
    x /= widths
    kernel = np.square(x)
    kernel /= 5
    np.subtract(1, kernel, out=kernel)
    kernel *= 3 / (4 * root5)
    transform = root5 - x  # built up in place, as kernel log|(root5 - x) / (root5 + x)| - 0.3 x
    transform /= root5 + x
    np.log(np.abs(transform, out=transform), out=transform)
    transform[np.isinf(transform)] = 0
    transform *= kernel
    transform -= 0.3 * x
    if points[-1] > _FAR * widths[0]:
        far = x > _FAR
        transform[far] = -1 / x[far] - 1 / x[far] ** 3
    return np.maximum(kernel, 0) @ weights, transform @ weights / np.pi


def analytical(values: Floats, assets: int, freedom: int) -> tuple[Floats, float]:
    """Ledoit and Wolf (2020): an Epanechnikov kernel estimate of the spectrum and its Hilbert transform."""
    ratio = assets / freedom
    h = freedom ** (-1 / 3)  # the bandwidth, relative to each eigenvalue
    root5 = np.sqrt(5)
    widths = h * values
    step = 1 + _KERNEL_CELLS // len(values)
    parts = [_epanechnikov(values[at : at + step], values, widths) for at in range(0, len(values), step)]
    density, hilbert = np.concatenate(parts, axis=1)
    if assets <= freedom:
        scaled = np.pi * ratio * values
        return values / ((scaled * density) ** 2 + (1 - ratio - scaled * hilbert) ** 2), np.nan
    at_zero = 0.3 / h**2 + 3 / (4 * root5 * h) * (1 - 1 / (5 * h**2)) * np.log((1 + root5 * h) / (1 - root5 * h))
    rest = 1 / ((ratio - 1) * at_zero * np.mean(1 / values))
    return 1 / (np.pi**2 * values * (density**2 + hilbert**2)), float(rest)


def quadratic_inverse(values: Floats, assets: int, freedom: int) -> tuple[Floats, float]:
    """Ledoit and Wolf (2022): smooth the inverse eigenvalues, then restore the trace."""
    ratio = assets / freedom
    inverse = 1 / values
    h = (min(ratio**2, ratio**-2) / assets) ** 0.35
    gaps = inverse - inverse[:, None]
    kernel = inverse / (gaps**2 + (h * inverse) ** 2)
    theta = (kernel * gaps).mean(axis=1)
    amplitude = theta**2 + (kernel * h * inverse).mean(axis=1) ** 2
    if assets <= freedom:
        shrunk = values / ((1 - ratio) ** 2 + 2 * ratio * (1 - ratio) * theta + ratio**2 * amplitude)
        rest = 0.0
    else:
        shrunk = values / amplitude
        rest = 1 / ((ratio - 1) * inverse.mean())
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
        return symmetric(_stretch_both_sides(self.inner.matrix(), self.direction, self.stretch))


def _stretch(columns: Floats, direction: Floats, factor: float) -> Floats:
    return columns + (factor - 1) * by_row(direction, columns) * (direction @ columns)


def _stretch_both_sides(matrix: Floats, direction: Floats, factor: float) -> Floats:
    """A M A for a symmetric M, as one update of rank two."""
    pull = (factor - 1) * (matrix @ direction)
    pull += (factor - 1) / 2 * (direction @ pull) * direction
    pair = np.array([direction, pull])
    stretched = pair.T @ pair[::-1].copy()
    stretched += matrix
    return stretched


def shrink_around_market(
    centred: Floats, shrinker: Shrinker, guard: bool = True, gram: Floats | None = None
) -> Covariance:
    """Whiten by the single-index model T, shrink, and colour again: T^(1/2) NL(X T^(-1/2)) T^(1/2).

    Any root of T gives the same result. This one is a diagonal times a rank-one stretch.
    `gram` is X'X, if it is at hand, and then only the shape of X is read.
    """
    periods, assets = centred.shape
    freedom = len(centred) - 1
    if gram is None and assets <= periods:
        gram = small_gram(centred)
    if gram is None:
        with_market = centred.T @ centred.sum(axis=1)
        squares = sums_of_squares(centred)
    else:
        with_market = gram.sum(axis=1)
        squares = gram.diagonal()
    loadings = with_market / np.sqrt(freedom * with_market.sum())
    variances = squares / freedom
    scale = np.sqrt(np.maximum(variances - loadings**2, _LEAST_OWN_VARIANCE * variances))
    length = float(np.linalg.norm(loadings / scale))
    direction = loadings / scale / length
    stretch = float(np.hypot(1, length))
    if gram is None:
        inner = shrink_nonlinearly(_stretch((centred / scale).T, direction, 1 / stretch).T, shrinker, guard)
    else:
        whitened = _stretch_both_sides(gram / np.outer(scale, scale), direction, 1 / stretch)
        inner = shrink_spectrum(spectrum_of(centred, whitened), shrinker, guard)

    def coloured(white: Covariance) -> Covariance:
        return Rescaled(_Stretched(white, direction, stretch), scale)

    unrepaired = coloured(inner.unrepaired) if inner.unrepaired else None
    return replace(coloured(inner), repair=inner.repair, unrepaired=unrepaired)
