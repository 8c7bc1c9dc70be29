"""The update rules on their own, against sums done by hand."""

import numpy as np
import pytest
from itlearn import mdp
from numpy.testing import assert_allclose

BUDGET = mdp.Constrained(maximize="gain", at_most={"cost": 5})
NAMES = ["gain", "cost"]


@pytest.mark.parametrize(
    ("method", "name", "expected"),
    [
        (mdp.ARNPG(1, dual_step_size=0.5), "EPD", [[1, -1], [1, -2], [1, 0], [1, -2]]),
        (mdp.NPGPD(1, dual_step_size=0.5), "NPG-PD", [[1, 0], [1, -1], [1, -2], [1, 0]]),
        (mdp.CRPO(1, tolerance=0.5), "CRPO", [[0, -1], [0, -1], [1, 0], [1, 0]]),
    ],
)
def test_constrained_rules(method, name, expected):
    rule = mdp.WeightRule(BUDGET, method, NAMES)
    assert rule.name == name
    assert_allclose([rule.step([0, cost]) for cost in (7, 7, 1, 5)], expected)
    assert (rule.objective([3, 7]), rule.violation([3, 7]), rule.violation([3, 1])) == (3, 2, 0)


def test_imd_follows_the_gradient():
    rule = mdp.WeightRule(mdp.ProportionalFair([1, 3], offset=1), mdp.ARNPG(1), 2)
    assert_allclose(rule.step([1, 3]), [0.5, 0.75])
    with pytest.raises(ValueError, match="raise offset above 2"):
        rule.step([1, -2])


def test_omda_counts_the_newest_returns_twice_and_a_saddle_agrees():
    game = mdp.Saddle(lambda v, w: v @ w, lambda v, w: (w, v))
    for criterion in (mdp.MaxMin(), game):
        rule = mdp.WeightRule(criterion, mdp.ARNPG(1, dual_step_size=np.log(2)), 2)
        weights = [rule.step(returns) for returns in ([1, 0], [1, 0], [0, 0])]
        assert_allclose(weights, [[1 / 2, 1 / 2], [1 / 3, 2 / 3], [1 / 5, 4 / 5]])
        assert rule.objective([4, 3]) == 3


def test_ranges_make_a_rule_free_of_scale():
    scales = np.array([1e3, 1e-3])
    plain = mdp.WeightRule(BUDGET, mdp.ARNPG(1), NAMES, ranges=[1, 1])
    small = mdp.Constrained(maximize=0, at_most={1: 5e-3})
    scaled = mdp.WeightRule(small, mdp.ARNPG(1), 2, ranges=scales)
    for returns in np.random.default_rng(0).uniform(4, 7, (20, 2)):
        assert_allclose(scaled.step(returns * scales) * scales, plain.step(returns), atol=1e-12)


def test_a_users_exception_comes_through():
    rule = mdp.WeightRule(mdp.Concave(sum, lambda _: 1 / 0), mdp.ARNPG(1), 2)
    with pytest.raises(ZeroDivisionError):
        rule.step([1, 1])
