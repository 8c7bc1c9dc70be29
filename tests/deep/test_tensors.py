"""`generalization.estimate` on PyTorch tensors."""

import numpy as np
import torch
from itlearn import generalization
from pytest import approx

_rng = np.random.default_rng(0)
X, Y = _rng.normal(size=(60, 2, 3)), _rng.integers(2, size=60)


def nearest(X, y):
    return lambda points: y[((points[:, None] - X) ** 2).sum((2, 3)).argmin(1)]


def test_tensors_give_what_arrays_give():
    expected = generalization.estimate(nearest, X, Y, runs=5, rng=0)
    for y in Y, torch.from_numpy(Y):
        assert generalization.estimate(nearest, torch.from_numpy(X), y, runs=5, rng=0) == expected
    copied = torch.from_numpy(X).repeat(3, 1, 1), np.tile(Y, 3)
    assert generalization.estimate(nearest, *copied, runs=5, rng=0).gap == expected.gap


def test_a_learner_and_a_loss_written_in_pytorch():
    def average(X, y):
        level = y.mean().requires_grad_()
        return lambda points: level.expand(len(points))

    data = torch.from_numpy(X), torch.from_numpy(X[:, 0, 0])
    own, built_in = (
        generalization.estimate(average, *data, loss=loss, runs=5, rng=0)
        for loss in (torch.nn.MSELoss(reduction="none"), "squared")
    )
    assert own.gap.value == approx(built_in.gap.value)
