"""Small steps on tensors, which the parts of the model share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

TINY = 1e-12  # added to a divisor that may be zero
_OLDEST = 40  # half-lives. Smaller weights would be subnormal numbers, which are slow
_WIDEST_PLAIN_PRODUCT = 400  # columns. Beyond this, skipping the upper triangle pays for the extra calls
_STRIP = 96  # columns, the quickest width that was measured


def constant(values: Sequence[float], like: Tensor) -> Tensor:
    """`values` with the type and device of `like`. A GPU is not made to wait for them."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def decay(length: int, half_lives: Sequence[float], like: Tensor) -> Tensor:
    """(half-lives, length) exponential weights, oldest first. The latest is 1."""
    ages = torch.arange(length - 1, -1, -1, device=like.device)
    return 0.5 ** (ages / constant(half_lives, like)[:, None]).clamp(max=_OLDEST)


def gram(rows: Tensor) -> Tensor:
    """(J, J) rows' rows. torch has no symmetric product, so a wide one is made in strips that stop at the diagonal."""
    assets = rows.shape[1]
    if assets <= _WIDEST_PLAIN_PRODUCT:
        return rows.T @ rows
    product = rows.new_empty(assets, assets)
    for start in range(0, assets, _STRIP):
        end = start + _STRIP
        strip = rows[:, start:end].T @ rows[:, :end]
        product[start:end, :end] = strip
        product[:start, start:end] = strip[:, :start].T
    return product


def diagonal_of(matrices: Tensor) -> Tensor:
    """(..., J) a view of the diagonals of (..., J, J) matrices."""
    return matrices.diagonal(dim1=-2, dim2=-1)


def symmetric(matrices: Tensor) -> Tensor:
    """(..., J, J) matrices without the asymmetry that rounding left."""
    return (matrices + matrices.mT) / 2


def inverse_of(matrices: Tensor) -> Tensor:
    """The inverses of (B, J, J) positive definite matrices."""
    return _Inverse.apply(matrices)


class _Inverse(torch.autograd.Function):
    """Differentiating through the factorisation would take several times as long."""

    @staticmethod
    def forward(context: Any, matrix: Tensor) -> Tensor:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(matrix)).mT
        context.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (inverse,) = context.saved_tensors
        return -(inverse @ gradient @ inverse)
