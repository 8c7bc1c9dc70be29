"""Arms that all take the same items: common random numbers and finite test sets."""

import numpy as np
import pandas as pd
import pytest
from itlearn import bandits
from itlearn.bandits import Bounded, Experiment, SubGaussian, UnknownVariance
from support import shortfall


def right_or_wrong(items=2000, models=40):
    rng = np.random.default_rng(0)
    skill, difficulty = np.linspace(0, 1.5, models), rng.normal(0, 2.5, (items, 1))
    return (rng.logistic(0, 1, (items, models)) < skill - difficulty + 0.5).astype(float)


def run_on(table, noise, m=1, **settings):
    """The result, and how often each cell was asked for."""
    asked = np.zeros(table.shape, int)

    def score(arms, items):
        np.add.at(asked, (items, arms), 1)
        return table[items, arms]

    return Experiment(table.shape[1], noise, m, **settings).run(score), asked


@pytest.mark.parametrize(("m", "most"), [(1, 26_500), (3, 33_000)])
def test_a_test_set_takes_about_a_third_of_its_cells(m, most):
    table, pulls = right_or_wrong(), []
    for seed in range(10):
        result, asked = run_on(table, Bounded(0, 1), m, epsilon=0.01, items=2000, rng=seed)
        assert (result.certified, asked.max(), asked.sum()) == (True, 1, result.total_pulls)
        assert shortfall(table.mean(axis=0), result.selected, m) <= 0.01
        pulls.append(result.total_pulls)
    assert np.mean(pulls) < most


@pytest.mark.parametrize("noise", [Bounded(-3, 3), UnknownVariance(), SubGaussian(4)], ids=repr)
def test_the_exact_answer_on_small_sets_full_of_ties(noise):
    rng = np.random.default_rng(0)
    for seed in range(300):
        items, arms = rng.integers(1, 40), rng.integers(1, 9)
        table = rng.choice([-0.3, 0.1, 0.2, 0.7], (items, arms))
        table[:, 0] = rng.permutation(table[:, -1])
        m, minimize = rng.integers(1, arms + 1), bool(seed % 2)
        settings = {"epsilon": 0, "delta": 1e-6, "items": items, "minimize": minimize, "rng": seed}
        result, asked = run_on(table, noise, m, **settings)
        assert (result.certified, result.epsilon) == (True, 0)
        assert asked.max() <= 1
        assert shortfall(table.mean(axis=0) * (-1 if minimize else 1), result.selected, m) < 1e-12


def test_common_random_numbers_cancel_shared_noise():
    rng = np.random.default_rng(0)
    table = rng.normal(0, 10, (50_000, 1)) + rng.normal(np.linspace(0, 1, 10), 0.5, (50_000, 10))
    paired, asked = run_on(table, UnknownVariance(), epsilon=0.1, paired=True)
    live = Experiment(10, UnknownVariance(), epsilon=0.1, rng=0)
    alone = live.run(lambda arms: table[rng.integers(50_000, size=len(arms)), arms])
    assert paired.selected[0] == alone.selected[0] == 9
    assert paired.total_pulls < alone.total_pulls / 50
    # Every arm took the items from 0 on, without a gap.
    assert (asked == (np.arange(50_000)[:, None] < paired.pulls)).all()


def test_labelled_items_and_released_tickets():
    questions = pd.Index([f"q{number}" for number in range(300)])
    table = pd.DataFrame(right_or_wrong(300, 3), questions, ["small", "medium", "large"])
    live = Experiment(table.columns, Bounded(0, 1), epsilon=0, items=questions, rng=0)
    rng, answered = np.random.default_rng(0), []
    while batch := live.ask(25):
        (tickets, arms), items = batch.tickets(), batch.items()
        kept = rng.random(len(tickets)) < 0.7
        answered += zip(items[kept], arms[kept], strict=True)
        live.tell_tickets(
            tickets[kept], [table.at[cell] for cell in answered[len(answered) - kept.sum() :]]
        )
        assert sorted(live.pending_items()) == sorted(items[~kept])
        live.release()
    assert len(set(answered)) == len(answered) == live.result().total_pulls
    assert live.result().selected[0] == table.mean().idxmax()


def test_a_batch_of_given_size_ends_with_the_set():
    live = Experiment(3, Bounded(0, 1), epsilon=0, items=20)
    assert [live.ask(size=25).counts.sum() for _ in range(4)] == [25, 25, 10, 0]


def test_intervals_are_for_the_means_of_the_set():
    table = right_or_wrong(500, 5)
    result, _ = run_on(table, Bounded(0, 1), epsilon=0, items=500, rng=0)
    means = table.mean(axis=0)
    assert ((result.lower <= means + 1e-12) & (means <= result.upper + 1e-12)).all()
    assert ((result.upper - result.lower) <= 1 - result.pulls / 500 + 1e-12).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Experiment(2, Bounded(0, 1), epsilon=0, items=0), "at least 1"),
        (lambda: Experiment(2, Bounded(0, 1), epsilon=0, items=["a", "a"]), "more than once"),
        (lambda: Experiment(2, Bounded(0, 1), epsilon=0, items=pd.DataFrame({"a": [1]})), "table"),
        (lambda: Experiment(2, Bounded(0, 1), epsilon=0, items=5).tell(0, 1), "item.*is unknown"),
        (
            lambda: Experiment(2, Bounded(0, 1), epsilon=0, paired=True).tell_sums(0, 2, 1),
            "item by",
        ),
        (lambda: Experiment(2, Bounded(0, 1), epsilon=0).ask().items(), "share no items"),
        (lambda: Experiment(2, bandits.PoissonNoise(), epsilon=0, paired=True), "UnknownVariance"),
        (lambda: Experiment(2, Bounded(0, 1), epsilon=0, paired=True).ask(size=10**14), "memory"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
