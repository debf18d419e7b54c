"""The same work as a careful user would write it. Benchmarks time these, and tests check against them."""

import warnings
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.networks.network import Network, standardise


def train_one(network: Network, x: Any, y: Any, l1: float, seed: int, shared_masks: bool) -> tuple[float, Floats, int]:
    """One torch.nn network: its best validation loss, its fitted values, and its epochs."""
    import torch
    from torch import nn

    from backtest.strategies.networks.trainer import dropout_masks, initial_layers

    generator, split = torch.Generator().manual_seed(seed), network.training_periods(len(x))
    layers = nn.ModuleList()
    for start in initial_layers(network, x.shape[1], generator):
        layers.append(layer := nn.Linear(start.shape[1] - 1, start.shape[0]))
        layer.weight.data, layer.bias.data = start[:, :-1].clone(), start[:, -1].clone()

    def predict(rows: Any, training: bool = False) -> Any:
        drops = training and network.dropout
        masks = dropout_masks(network, split, generator) if drops and shared_masks else None
        for depth in range(network.depth):
            rows = layers[depth](rows).relu()
            if drops:
                rows = nn.functional.dropout(rows, network.dropout) if masks is None else rows * masks[depth].T
        return layers[network.depth](rows)[:, 0]

    optimiser = torch.optim.Adam(layers.parameters(), lr=network.lr, fused=True)
    best_loss, best_epoch, best_state = np.inf, 0, None
    for epoch in range(1, network.epochs + 1):
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(predict(x[:split], training=True), y[:split])
        if l1:
            loss = loss + l1 * sum(layer.weight.abs().sum() for layer in layers)
        loss.backward()
        optimiser.step()
        with torch.no_grad():
            held_out = nn.functional.mse_loss(predict(x[split:]), y[split:]).item()
        if held_out < best_loss:
            best_loss, best_epoch, best_state = held_out, epoch, [one.detach().clone() for one in layers.parameters()]
        elif epoch - best_epoch >= network.patience:
            break
    for parameter, best in zip(layers.parameters(), best_state, strict=True):
        parameter.data = best
    return best_loss, predict(x).detach().numpy(), epoch


def fit_networks(
    network: Network, returns: Floats, factors: Floats, seed: int = 0, shared_masks: bool = False
) -> Floats:
    import torch

    split = network.training_periods(len(returns))
    x = torch.from_numpy(standardise(factors.T, split)[0].T.copy())
    targets, scaling = standardise(returns.T, split)
    fits = [
        min((train_one(network, x, y, l1, seed, shared_masks) for l1 in network.l1), key=lambda fit: fit[0])[1]
        for y in torch.from_numpy(targets)
    ]
    return scaling.undo(np.array(fits)).T


def nodewise_omega(residuals: Floats, points: int = 45, tolerance: float = 1e-4) -> Floats:
    """scikit-learn's lasso path for each asset, cut to its first `points`."""
    from sklearn.linear_model import lasso_path

    months, assets = residuals.shape
    grid = np.geomspace(1, 1e-2 if months < assets - 1 else 1e-4, 100)[:points]
    omega = np.eye(assets)
    for j in range(assets):
        y, others = residuals[:, j].copy(), np.delete(np.arange(assets), j)
        x = np.asfortranarray(residuals[:, others])
        with warnings.catch_warnings(action="ignore"):
            _, paths, _ = lasso_path(x, y, alphas=grid * np.abs(x.T @ y).max() / months, tol=tolerance, max_iter=10_000)
        paths[:, 0] = 0
        errors = y[:, None] - x @ paths
        price = np.log(assets) * np.log(np.log(months)) / months
        best = np.argmin(np.log((errors**2).mean(axis=0)) + price * (paths != 0).sum(axis=0))
        omega[j, others] = -paths[:, best]
        omega[j] /= y @ errors[:, best] / months
    return omega


def bootstrap_p(first: Floats, second: Floats, statistic: str, starts: Any, block: int, observed_t: float) -> float:
    """The studentised circular block bootstrap, one draw at a time."""
    months, pair = len(first), np.column_stack([first, second])

    def delta_and_gradient(sample: Floats) -> tuple[float, Floats]:
        mean, square = sample.mean(axis=0), (sample**2).mean(axis=0)
        variance, sign = square - mean**2, np.array([1, -1])
        if statistic == "variance":
            return np.log(variance) @ sign, np.append(-2 * mean * sign / variance, sign / variance)
        gradient = np.append(square * sign, -mean * sign / 2) / np.tile(variance, 2) ** 1.5
        return mean / np.sqrt(variance * len(sample) / (len(sample) - 1)) @ sign, gradient

    observed, beyond = delta_and_gradient(pair)[0], 0
    for row in starts:
        sample = pair[(row[:, None] + np.arange(block)).ravel() % months]
        delta, gradient = delta_and_gradient(sample)
        powers = np.hstack([sample, sample**2])
        sums = (powers - powers.mean(axis=0)).reshape(-1, block, 4).sum(axis=1) / np.sqrt(block)
        psi = months / (months - 4) * sums.T @ sums / len(sums)
        beyond += abs(delta - observed) / np.sqrt(gradient @ psi @ gradient / months) >= observed_t
    return (1 + beyond) / (len(starts) + 1)
