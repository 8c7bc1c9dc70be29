"""Models from economics, queueing and verification, against other solvers."""

from functools import partial

import mdp_models as models
import mdp_peers as peers
import numpy as np
import pytest
from itlearn import mdp
from rows_mdp_limits import highs_solve

SMALL = {
    "growth": partial(models.growth, 60),
    "aiyagari": partial(models.aiyagari, 30),
    "job search": partial(models.job_search, 30),
    "bus": partial(models.bus, 60, 20),
    "inventory": partial(models.inventory, 30),
    "admission": partial(models.admission, 30, fee=0.01),
    "tandem": partial(models.tandem, 9, fee=0.01),
    "machine": partial(models.machine, 20),
    "ragged": partial(models.ragged, 200, 50),
    "layered": lambda: models.layered(4, 5)._replace(discount=0.99),
}
EVERY_MODEL = pytest.mark.parametrize("name", SMALL)


def optimum(model, **horizon):
    return pytest.approx(mdp.solve(model.built(**horizon)).objective, rel=3e-6, abs=1e-9)


def under(limit):
    return mdp.Constrained(maximize="reward", at_most={"cost": limit})


@EVERY_MODEL
def test_discounted_against_highs(name):
    assert highs_solve(model := SMALL[name](), "discounted")() == optimum(model)


@EVERY_MODEL
def test_a_season_against_plain_backward_induction(name):
    model = SMALL[name]()
    values = 0 * model.starts[:-1]
    for _ in range(30):
        values = np.maximum.reduceat(model.rewards + model.transitions @ values, model.starts[:-1])
    assert values[0] == optimum(model, horizon=30)


@EVERY_MODEL
def test_averages_against_storm(name):
    pytest.importorskip("stormpy")
    model = SMALL[name]()
    # Storm's precision is relative, so keep the gain away from zero.
    model = model._replace(rewards=model.rewards - model.rewards.max() - 1)
    # It also counts the states by the last that is entered.
    if not model.transitions[:, -1].nnz:
        model = model._replace(transitions=model.transitions.tolil())
        model.transitions[-1] = np.eye(model.states)[-1]
    assert peers.storm_solve(model, "LRA")() == optimum(model, average=True)


def test_a_total_against_storm():
    pytest.importorskip("stormpy")
    model = models.layered(6, 12)
    assert peers.storm_solve(model, 'F "goal"')() == optimum(model, goal=model.states - 1)


@pytest.mark.parametrize("horizon", ["discounted", "average"])
@pytest.mark.parametrize("name", ["inventory", "admission", "tandem", "machine"])
def test_limits_against_highs(name, horizon):
    model = SMALL[name]()
    built = model.built(with_costs=True, **{"average": True} if horizon == "average" else {})
    ends = [mdp.solve(built, goal).returns[1] for goal in (mdp.Weighted([1, 0]), mdp.Minimize(1))]
    limit = sum(ends) / 2
    found = mdp.solve(built, under(limit))
    assert found.multipliers[0] > 0
    assert found.objective == pytest.approx(highs_solve(model, horizon, limit)(), rel=3e-6)
    assert mdp.evaluate(built, found.policy).returns[1] <= limit * (1 + 1e-8)


@pytest.mark.parametrize(
    ("make", "limit", "expected"),
    [
        (partial(models.inventory, 400, 0), 0.16, -20.81393918),
        (models.tandem, 8, 0.2903616599),
        (models.admission, 3.3, 0.4377340910),
        (models.machine, 0.002, -0.6513790746),
    ],
)
def test_large_averages_under_a_limit(make, limit, expected):
    """The optima are those of the occupancy program."""
    found = mdp.solve(make().built(with_costs=True, average=True), under(limit), tol=1e-8)
    assert found.objective == pytest.approx(expected, rel=2e-8)


def test_a_total_under_a_limit_against_highs():
    model = models.layered(10, 20)
    found = mdp.solve(model.built(with_costs=True, goal=model.states - 1), under(14))
    assert found.objective == pytest.approx(highs_solve(model, "total", 14)(), rel=2e-6)
