"""Small steps on tensors, which the parts of the model share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor

TINY = 1e-12  # added to a divisor that may be zero
_OLDEST = 40  # half-lives. Smaller weights would be subnormal numbers, which are slow
_FIRST_FACTORISATION = Lock()
_GPU = Lock()


def warm_up(device: str) -> None:
    """Call this before any linear algebra that may run on several threads.

    torch loads its CUDA solvers on first use, and fails if two threads get there together (pytorch#90613).
    """
    with _FIRST_FACTORISATION:
        _factorise_once(device)


@cache
def _factorise_once(device: str) -> None:
    torch.linalg.cholesky(torch.eye(2, device=device))


def exclusive_use_of(device: str) -> AbstractContextManager[Any]:
    """Threads take turns on a GPU. Its many short calls would otherwise spend their time in the queue for the GIL."""
    return nullcontext() if device == "cpu" else _GPU


def constant(values: Sequence[float], like: Tensor) -> Tensor:
    """`values` with the type and device of `like`. A GPU is not made to wait for them."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def age_weights(length: int, half_lives: Sequence[float], like: Tensor) -> Tensor:
    """(half-lives, length) exponential weights, oldest first. The latest is 1."""
    times = torch.arange(1 - length, 1, dtype=like.dtype, device=like.device)
    return (times / constant(half_lives, like)[:, None]).clamp_(min=-_OLDEST).exp2_()


def gram(rows: Tensor) -> Tensor:
    """(J, J) rows' rows, from (n, J) rows. NumPy computes only half of a symmetric product, and torch all of it."""
    if not rows.is_cpu:
        return rows.T @ rows
    values = rows.numpy()
    return torch.from_numpy(values.T @ values)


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
