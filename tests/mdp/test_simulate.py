"""Sample paths and long-run shares, against exact evaluation."""

import itlearn
import numpy as np
import pytest
from itlearn import mdp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from . import exact, models, nasty


def test_the_steps_follow_the_policy_and_the_transitions():
    model = models.random_model(models.garnet, 6, 0.9, 2, initial=[0.5, 0.3, 0.2, 0, 0, 0])
    policy = np.random.default_rng(1).dirichlet(np.ones(3), 6) * [1, 1, 0]
    policy /= policy.sum(axis=1, keepdims=True)
    paths = mdp.simulate(model, policy, 50, runs=4001, rng=0)
    assert_array_equal(paths.rewards, model.rewards[:, paths.states[:, :-1], paths.actions])
    counts = np.zeros((6, 3, 6))
    np.add.at(counts, (paths.states[:, :-1], paths.actions, paths.states[:, 1:]), 1)
    expected = counts.sum(axis=(1, 2), keepdims=True) * policy[..., None] * models.cube(model)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0], ddof=5).pvalue > 0.01
    assert stats.chisquare(np.bincount(paths.states[:, 0]), 4001 * model.initial[:3]).pvalue > 0.01


@pytest.mark.parametrize("varying", [False, True])
@pytest.mark.parametrize("form", ["policy", "mixture", "one rule"])
def test_a_season_earns_what_was_planned(varying, form):
    days = [models.random_model(models.garnet, 7, 0.9, 2, seed=seed) for seed in range(2)]
    model = (
        mdp.MDP.from_periods(days * 2 + days[:1])
        if varying
        else days[0].replace(horizon=5, discount=1)
    )
    policy = (
        np.full((7, 3), 1 / 3)
        if form == "one rule"
        else getattr(mdp.solve(model, mdp.MaxMin()), form)
    )
    paths, truth = mdp.simulate(model, policy, 5, runs=40_000, rng=1), mdp.evaluate(model, policy)
    totals = paths.rewards.sum(axis=2)
    assert (np.abs(totals.mean(axis=1) - truth.returns) < 4 * stats.sem(totals, axis=1)).all()
    short = mdp.simulate(model, policy, 3, runs=40_000, rng=2)
    assert_allclose(
        np.bincount(short.states[:, 3], minlength=7) / 40_000,
        truth.occupancy[3].sum(axis=1),
        atol=0.01,
    )
    with pytest.raises(ValueError, match="at most the horizon, 5"):
        mdp.simulate(model, policy, 6)


def test_a_run_keeps_the_policy_that_it_drew():
    model = mdp.MDP(np.ones((1, 2, 1)), [[0, 1]], average=True)
    means = mdp.simulate(
        model, mdp.Mixture([0.2, 0.8], [[0], [1]]), 9, runs=10**4, rng=0
    ).rewards.mean(1)
    assert set(means) == {0, 1}
    assert means.mean() == pytest.approx(0.8, abs=0.016)


def test_a_run_ends_at_the_goal():
    model = mdp.MDP([[[0, 1]], [[1, 0]]], [[-1], [-5]], goal=[1], initial=[1, 0])
    paths = mdp.simulate(model, [0, 0], 3)
    assert (paths.states.tolist(), paths.rewards.tolist()) == ([[0, 1, 1, 1]], [[-1, 0, 0]])
    assert_array_equal(mdp.stationary(model, [0, 0]), [0, 1])


def test_one_seed_gives_one_answer_on_any_number_of_threads():
    model, before, answers = (
        models.random_model(models.garnet, 50, 0.9),
        itlearn.get_num_threads(),
        [],
    )
    try:
        for threads, seed in (1, 0), (3, 0), (3, 1):
            itlearn.set_num_threads(threads)
            answers.append(mdp.simulate(model, [0] * 50, 99, runs=999, rng=seed).states)
    finally:
        itlearn.set_num_threads(before)
    assert_array_equal(answers[0], answers[1])
    assert len(np.unique(np.vstack(answers[1:]), axis=0)) == 2 * 999


def test_a_record_that_cannot_fit_is_refused():
    with pytest.raises((ValueError, MemoryError), match="runs of"):
        mdp.simulate(models.reference(), [0] * 20, 10**12, runs=10**12)


@pytest.mark.parametrize("horizon", [{"average": True}, {"discount": 0.5}, {"horizon": 2}])
def test_long_run_shares_of_periodic_and_split_chains(horizon):
    for seed in range(150):
        arguments, rng = nasty.tangled(seed, 1, **horizon), np.random.default_rng(seed)
        policy = arguments["allowed"] * rng.random(arguments["allowed"].shape) ** 8
        policy = policy / policy.sum(axis=1, keepdims=True) if seed % 2 else policy.argmax(axis=1)
        truth = nasty.exact_model(**arguments)
        expected = truth.initial @ exact.limiting_laws(truth.follow(policy)[0])
        found = mdp.stationary(mdp.MDP(**arguments), policy)
        assert_allclose(found, expected.astype(float), rtol=1e-9, atol=1e-14, err_msg=seed)


def test_a_policy_that_varies_has_no_long_run():
    model = mdp.MDP(np.ones((1, 2, 1)), [[0, 1]], horizon=3)
    with pytest.raises(ValueError, match="policy varies by period"):
        mdp.stationary(model, mdp.solve(model))
