"""The natural step, against an explicit Fisher matrix and against the tabular rule."""

import math

import pytest
import torch
from itlearn.deep import _natural
from itlearn.deep._natural import Surrogate, conjugate_gradients, fisher_product, natural_step
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close


@pytest.fixture
def tiny():
    """A network, inputs, the score of each row and action, and the Fisher matrix."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 3)).double()
    inputs = torch.randn(7, 2).double()
    logs = network(inputs).log_softmax(dim=1)
    scores = torch.stack(
        [
            parameters_to_vector(torch.autograd.grad(log, network.parameters(), retain_graph=True))
            for log in logs.ravel()
        ]
    )
    fisher = scores.T @ (logs.detach().exp().reshape(-1, 1) * scores) / 7
    return network, inputs, scores.reshape(7, 3, -1), fisher


def test_products_and_solutions_match_the_explicit_matrix(tiny):
    network, inputs, _, fisher = tiny
    product = fisher_product(network, inputs, list(network.parameters()))
    identity = torch.eye(len(fisher)).double()
    assert_close(torch.stack([product(column) for column in identity]), fisher, atol=1e-14, rtol=0)
    target = torch.randn(len(fisher)).double()
    expected = torch.linalg.solve(fisher + 1e-3 * identity, target)
    assert_close(conjugate_gradients(product, target, 100, 1e-3), expected)


def test_a_layer_without_a_second_derivative_gives_the_same_products(tiny):
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(context, values):
            context.slope = 1 - values.tanh() ** 2
            return values.tanh()

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context, gradient):
            return gradient * context.slope

    network, inputs, _, fisher = tiny
    parameters = list(network.parameters())
    before = parameters_to_vector(parameters).detach()
    product = fisher_product(lambda x: network[2](Tanh.apply(network[0](x))), inputs, parameters)
    vector = torch.randn(len(fisher)).double()
    assert_close(product(vector), fisher @ vector)
    assert torch.equal(parameters_to_vector(parameters), before)


def test_a_step_is_the_damped_natural_gradient_cut_to_the_trust_region(tiny, monkeypatch):
    monkeypatch.setattr(_natural, "ITERATIONS", 100)
    network, inputs, scores, fisher = tiny
    parameters, rows = list(network.parameters()), torch.arange(7)
    goal = Surrogate(inputs, torch.randint(3, (7,)), torch.randn(7).double())
    gradient = goal.advantages @ scores[rows, goal.actions] / 7
    natural = torch.linalg.solve(fisher + 1e-3 * torch.eye(len(fisher)).double(), gradient)

    before = parameters_to_vector(parameters).detach()
    length, _ = natural_step(network, parameters, goal, 1e-3, 0.01, rows)
    assert length == pytest.approx(1e-3)
    assert_close(parameters_to_vector(parameters).detach() - before, 1e-3 * natural)

    old = torch.distributions.Categorical(logits=network(inputs).detach())
    _, moved = natural_step(network, parameters, goal, math.inf, 0.01, rows)
    new = torch.distributions.Categorical(logits=network(inputs).detach())
    assert moved == pytest.approx(float(torch.distributions.kl_divergence(old, new).mean()))
    assert 0.004 < moved <= 0.01


def test_on_a_table_it_adds_the_anchored_advantage_to_each_logit(monkeypatch):
    monkeypatch.setattr(_natural, "DAMPING", 1e-12)
    torch.manual_seed(0)
    table = nn.Linear(2, 3, bias=False).double()
    nn.init.zeros_(table.weight)
    # Each state and action once, as the uniform policy has them.
    states, actions = torch.arange(6) // 3, torch.arange(6) % 3
    gains, anchor = torch.randn(2, 3).double(), torch.randn(2, 3).double().log_softmax(dim=1)
    goal = Surrogate(torch.eye(2).double()[states], actions, gains.ravel(), anchor[states], 0.7)
    natural_step(table, [table.weight], goal, 0.5, 10, torch.arange(6))
    expected = 0.5 * (gains - 0.7 * (math.log(1 / 3) - anchor))
    assert_close(table.weight.T.log_softmax(dim=1), expected.log_softmax(dim=1))
