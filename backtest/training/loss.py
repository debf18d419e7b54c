"""What training minimises: the realised risk of the minimum-variance portfolio, and a likelihood to steady it."""

from typing import Any

import torch
from torch import Tensor

from backtest.strategies.learned.tensors import TINY, diagonal_of

LIKELIHOOD_WEIGHT = 1.5  # it sees every direction, so it is far less noisy than one portfolio's risk
SUMS_SHARE = 0.1  # of the realised variance, which is measured on sums of periods
_LEAST_VARIANCE = 1e-9  # of the assets' mean, added before a logarithm
_LARGEST_JUDGED_MOVE = 4.0  # in mean absolute moves, which is about three SDs


def without_jumps(future: Tensor, shape: Tensor) -> Tensor:
    """(B, J, T) returns, clipped in proportion to each asset's SD in the (B, J, J) shapes.

    A few jumps would otherwise decide most of a gradient, and the readout would learn who happened to jump.
    """
    sds = diagonal_of(shape.detach()).sqrt()[..., None]
    mean_move = (future / sds).abs().mean((1, 2), keepdim=True)
    largest = _LARGEST_JUDGED_MOVE * mean_move * sds
    return future.clamp(-largest, largest)


def risk_and_likelihood(shape: Tensor, future: Tensor, summed: int) -> tuple[Tensor, Tensor]:
    """(B,) losses and (B, J) weights, from (B, J, J) covariances of any level and the (B, J, T) returns that follow."""
    future = future / (future.square().mean((1, 2), keepdim=True).sqrt() + TINY)
    solved, log_determinant = _Solve.apply(shape, torch.cat([torch.ones_like(future[..., :1]), future], dim=-1))
    weights = solved[..., 0] / solved[..., 0].sum(1, keepdim=True)
    earned = (weights[:, None] @ future)[:, 0]
    sums = earned.unfold(1, summed, 1).sum(-1)
    realised = (1 - SUMS_SHARE) * earned.square().mean(1) + SUMS_SHARE * sums.square().mean(1) / summed
    distance = (solved[..., 1:] * future).mean((1, 2))
    # The Gaussian negative log likelihood for each asset, at the level that makes it least.
    likelihood = (distance + _LEAST_VARIANCE).log() + log_determinant / shape.shape[-1]
    return (realised + _LEAST_VARIANCE).log() + LIKELIHOOD_WEIGHT * likelihood, weights


class _Solve(torch.autograd.Function):
    """inv(S) @ right and log det S from one factorisation, with a gradient that needs no product of two (J, J)."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        factor = torch.linalg.cholesky(matrix)
        inverse = torch.cholesky_inverse(factor).mT
        solved = inverse @ right
        context.save_for_backward(inverse, solved)
        return solved, 2 * diagonal_of(factor).log().sum(1)

    @staticmethod
    def backward(context: Any, by_solved: Tensor, by_determinant: Tensor) -> tuple[Tensor, None]:
        inverse, solved = context.saved_tensors
        return torch.baddbmm(inverse * by_determinant[:, None, None], inverse @ by_solved, solved.mT, alpha=-1), None
