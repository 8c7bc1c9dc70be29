"""The default for real data: trends, periods, lost tickets, changing arms and refuted noise."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from itlearn import bandits
from itlearn.bandits import Bounded, Experiment, Pairwise, SubGaussian, UnknownVariance
from support import fingerprint, shortfall

CLICKS = bandits.BernoulliNoise()
RATES = np.array([0.05, 0.046, 0.045, 0.044, 0.04])
TRENDS = {
    "weekend": lambda day: 1.5 if day % 7 > 4 else 1.0,
    "launch": lambda day: 1 + np.exp(-day / 4),
    "sale": lambda day: 2.0 if 5 <= day <= 8 else 1.0,
}


def shop(seed, trend, method=None, split=None):
    rng, day = np.random.default_rng(seed), 0
    live = Experiment(5, CLICKS, epsilon=0.002, method=method, rng=seed)
    while not live.done:
        batch = live.ask(size=20_000 if split is None else 0)
        arms, counts = (batch.arms, batch.counts) if split is None else (np.arange(5), split(day))
        live.tell_sums(arms, counts, rng.binomial(counts, RATES[arms] * trend(day)))
        day += 1
    return live.result()


def wrong_winners(*arguments, **settings):
    return sum(shop(seed, *arguments, **settings).selected[0] != 0 for seed in range(100))


def test_a_shared_trend_misleads_the_ladder_but_not_the_default():
    assert max(wrong_winners(trend) for trend in TRENDS.values()) <= 2
    assert max(wrong_winners(trend, bandits.Ladder()) for trend in TRENDS.values()) > 5


def test_a_split_that_the_user_changes_midway():
    def split(day):
        return np.array(
            [1000, 1000, 1000, 1000, 16_000] if day < 4 else [8000, 3000, 3000, 3000, 3000]
        )

    assert wrong_winners(TRENDS["launch"], split=split) <= 2
    assert wrong_winners(TRENDS["launch"], bandits.Ladder(), split) > 50


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("m", [1, 3, 25])
@pytest.mark.parametrize(
    "arms",
    [
        bandits.Bernoulli(np.linspace(0.1, 0.9, 40)),
        bandits.Gaussian(1e6 + np.linspace(0, 2, 40), variances=np.resize([1, 0, 4], 40)),
        bandits.Poisson(np.linspace(0, 2, 40)),
        bandits.Categorical([1, 2, 5], np.random.default_rng(0).random((40, 3))),
        bandits.Empirical(
            np.random.default_rng(0).normal(np.linspace(0, 2, 40)[:, None], 1, (40, 500)),
            noise=UnknownVariance(),
        ),
    ],
    ids=lambda arms: type(arms).__name__,
)
def test_simulated_answers_are_right(arms, m, minimize):
    for seed in range(3):
        result = bandits.identify(
            arms, m, epsilon=0.05, method=Pairwise(), minimize=minimize, rng=seed
        )
        assert result.certified
        assert shortfall(-arms.means if minimize else arms.means, result.selected, m) <= 0.05


def test_the_error_rate_where_every_rival_is_just_too_far_behind():
    """A hundred rivals share delta. Giving each all of it makes most answers wrong."""
    arms = bandits.Bernoulli(np.r_[np.full(100, 0.4), 0.6001])

    def wrong(delta):
        study = bandits.simulate(arms, Pairwise(), epsilon=0.2, delta=delta, runs=1500, rng=0)
        return 1 - study.correct.mean()

    assert 0.003 < wrong(0.9) < 0.06


def test_it_costs_little_more_than_the_ladder_on_a_thousand_arms():
    arms = bandits.Bernoulli(np.linspace(0.4, 0.5, 1000))
    study = bandits.simulate(arms, [Pairwise(), bandits.Ladder(False)], epsilon=0.02, runs=8, rng=0)
    ours, ladder = study.total_pulls.mean(axis=1)
    assert ours < 2 * ladder


def test_a_generous_range_costs_little_once_squares_are_told():
    def visitors(with_squares):
        rng, live = np.random.default_rng(0), Experiment(4, Bounded(0, 1300), epsilon=0.09)
        while batch := live.ask(size=100_000):
            sales = rng.binomial(batch.counts, np.array([0.05, 0.05, 0.05, 0.055])[batch.arms])
            orders = [np.minimum(rng.lognormal(3.2, 0.8, count), 1300) for count in sales]
            squares = [(each**2).sum() for each in orders] if with_squares else None
            live.tell_sums(batch.arms, batch.counts, list(map(sum, orders)), squares=squares)
        return live.result().total_pulls

    assert visitors(True) <= 700_000 < visitors(False) / 3


def log_of_days(days=6, size=3000):
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(days), size)
    arm = np.where(
        rng.random(days * size) < 0.2 + 0.1 * day, "a", rng.choice(["b", "c"], days * size)
    )
    sale = rng.random(days * size) < (0.1 + 0.05 * day) * np.where(arm == "b", 1.1, 1)
    return pd.DataFrame(
        {"day": pd.Timestamp("2026-03-01") + pd.to_timedelta(day, "D"), "arm": arm, "sale": sale}
    )


def by_day(live, log):
    for _, rows in log.groupby("day"):
        live.tell(rows.arm, rows.sale)


def by_day_and_arm(live, log, labelled):
    for (day, arm), rows in log.groupby(["day", "arm"]):
        live.tell_sums(arm, len(rows), rows.sale.sum(), period=day.date() if labelled else None)


def by_arm(live, log):
    for arm, rows in log.groupby("arm"):
        totals = rows.groupby("day").sale.agg(["size", "sum"])
        live.tell_sums(arm, totals["size"], totals["sum"], period=totals.index)


def one_by_one(live, log):
    for day, arm, sale in log.itertuples(index=False):
        live.tell(arm, sale, period=np.datetime64(day))
    live.tell("a", 0, period=datetime.date(2027, 1, 1))


def after_asking(live, log):
    for day, rows in log.groupby("day"):
        live.ask(size=5000)
        live.tell(rows.arm, rows.sale, period=day)


@pytest.mark.parametrize(
    "tell",
    [
        by_day,
        by_arm,
        one_by_one,
        after_asking,
        lambda live, log: by_day_and_arm(live, log, True),
        lambda live, log: by_day_and_arm(live, log, False),
        lambda live, log: live.tell(log.arm, log.sale, period=log.day),
        lambda live, log: live.tell(
            log.arm, log.sale.sample(frac=1), period=log.day.sample(frac=1)
        ),
    ],
)
def test_every_way_to_tell_a_log_gives_the_same_periods(tell):
    log, live = log_of_days(), Experiment(["a", "b", "c"], CLICKS, epsilon=0)
    tell(live, log)
    result, table = (
        live.result(),
        bandits.certify(log, CLICKS, arm="arm", score="sale", period="day"),
    )
    days = log.groupby(["arm", "day"]).sale.agg(["size", "mean"])
    weights = np.minimum(days.loc["a", "size"], days.loc["b", "size"])
    gap = np.average(days.loc["b", "mean"] - days.loc["a", "mean"], weights=weights)
    assert result._compare(np.array([1]), np.array([0]))[0] == pytest.approx(gap)
    # A live experiment keeps a tenth of delta for later arms.
    assert result.difference("b", "a") == pytest.approx(table.difference("b", "a"), abs=5e-4)


@pytest.mark.parametrize("served", [0.5, 0.97, 2])
def test_traffic_that_differs_from_the_batch_stays_in_its_own_day(served):
    live, rng = Experiment(3, CLICKS, epsilon=0), np.random.default_rng(0)
    for day in range(12):
        batch = live.ask(size=30_000)
        counts = 100 * rng.poisson(served * batch.counts / 100)
        percent = np.array([10, 10, 5])[batch.arms] + 40 * (day % 2)
        live.tell_sums(batch.arms, counts, counts * percent // 100)
    live.ask(size=30_000)
    assert (live.held, live.pending) == (0, 30_000)
    gaps = live.result()._compare(np.array([0, 0]), np.array([1, 2]))[0]
    assert gaps == pytest.approx([0, 0.05], abs=1e-12)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 1, 3], [2, 0, 1, 3]])
def test_a_label_told_in_parts_is_one_period(order):
    """Each arm has a row for each of two devices, and a is the better on both."""
    rows, live = (
        [("a", 212), ("a", 88), ("b", 200), ("b", 75)],
        Experiment(["a", "b"], CLICKS, epsilon=0.001),
    )
    for day in range(3):
        for row in order:
            live.tell_sums(rows[row][0], 2500, rows[row][1], period=day)
            assert not live.done
    assert (live.held, live.result().rounds) == (0, 3)
    assert live.result()._compare(np.array([0]), np.array([1]))[0] == pytest.approx(0.005)


def test_a_label_that_comes_again_with_another_split_is_another_period():
    live = Experiment(2, CLICKS, epsilon=0)
    for day in range(4):
        counts = np.array([9000, 1000] if day < 2 else [1000, 9000])
        live.tell_sums([0, 1], counts, counts // (2 if day < 2 else 10), period=day % 2)
    assert live.result()._compare(np.array([0]), np.array([1]))[0] == 0


def test_a_count_of_zero_says_that_an_arm_did_not_run():
    live = Experiment(["old", "new"], CLICKS, epsilon=0)
    for _ in range(3):
        live.tell_sums(["old", "new"], [10_000, 0], [800, 0])
    live.tell_sums(["old", "new"], 5000, [200, 260])
    assert live.result()._compare(np.array([1]), np.array([0]))[0] == pytest.approx(0.012)


def test_periods_that_no_two_arms_share_are_named():
    live, arms = Experiment(2, CLICKS, epsilon=0.01), np.arange(2000) % 2
    live.tell(arms, arms, period=np.arange(2000))
    assert "share no period" in live.result().reason
    assert live.forecast().pulls > 0
    table = bandits.certify(
        {"a": arms, "s": arms, "t": np.arange(2000)}, CLICKS, arm="a", score="s", period="t"
    )
    assert (table.certified, table.status) == (False, "no data")


def test_a_stray_reward_does_not_release_the_tickets_around_it():
    live = Experiment(2, CLICKS, epsilon=0.01)
    live.ask(size=1000)
    live.tell([0, 1], [1, 1])
    tickets, _ = live.pending_tickets()
    live.ask(size=1000)
    live.tell_tickets(tickets, np.zeros(998))
    assert live.pending == 1000


def test_rounds_go_on_past_a_rare_lost_ticket():
    for seed in range(20):
        live, rng = Experiment(2, CLICKS, epsilon=0.01, rng=seed), np.random.default_rng(seed)
        while batch := live.ask():
            tickets, arms = batch.tickets()
            kept = rng.random(len(arms)) > 0.005
            live.tell_tickets(tickets[kept], (rng.random(len(arms)) < 0.1 + 0.02 * arms)[kept])
        assert live.done


@pytest.mark.parametrize(
    ("noise", "honest", "wild"),
    [
        (
            SubGaussian(1),
            lambda rng, level: rng.normal(level, 1, 2),
            lambda rng: rng.normal(0, 3, 2),
        ),
        (
            bandits.PoissonNoise(),
            lambda rng, level: rng.poisson(level, 2),
            lambda rng: rng.negative_binomial(1, 0.05, 2),
        ),
    ],
)
def test_one_reward_of_each_arm_at_a_time_can_refute_the_noise(noise, honest, wild):
    rng, live = np.random.default_rng(0), Experiment(2, noise, epsilon=0, delta=1e-9)
    for step in range(3000):
        live.tell([0, 1], honest(rng, step % 100))
    assert live.result().status == "running"
    for _ in range(3000):
        live.tell([0, 1], wild(rng))
    with pytest.warns(bandits.UncertifiedWarning, match="change places"):
        assert live.result().status == "refuted"


def test_one_or_two_totals_do_not_bypass_the_guard_for_skewed_rewards():
    def is_wrong(seed):
        rng, live = np.random.default_rng(seed), Experiment(2, UnknownVariance(), epsilon=0.1)
        for _ in range(2):
            day = np.stack([rng.lognormal(0, 2.5, 1000), rng.normal(np.exp(3.125) - 0.11, 1, 1000)])
            live.tell_sums([0, 1], 1000, day.sum(axis=1), squares=(day**2).sum(axis=1))
            if live.done:
                return live.result().selected[0] == 1
        return False

    assert np.mean([is_wrong(seed) for seed in range(300)]) < 0.02


def test_a_paused_arm_that_is_told_last_joins_its_own_day():
    live = Experiment(3, CLICKS, epsilon=0)
    for day in range(8):
        for arm, rate in enumerate([0.1, 0.1, 0.02]):
            live.tell_sums(arm, 1000, round(1000 * (rate + 0.4 * (day % 2))))
        assert (live.done, live.held) == (False, 0)
    assert live.result()._compare(np.array([0]), np.array([2]))[0] == pytest.approx(0.08)
    assert live.ask().arms.tolist() == [0, 1]


def test_days_without_a_running_arm_stay_apart_and_say_so():
    live = Experiment(["a", "b", "c"], CLICKS, epsilon=0)
    live.tell_sums(["a", "b"], [9000, 1000], [4500, 500])
    assert live.held == 10_000
    assert "no rewards of 'c'" in repr(live)
    assert "no rewards of 'c'" in live.result().reason
    live.tell_sums(["a", "b"], [1000, 9000], [100, 900])
    live.tell_sums(["a", "b", "c"], 1000, [100, 100, 100])
    assert live.held == 0
    assert live.result()._compare(np.array([0, 0]), np.array([1, 2]))[0].tolist() == [0, 0]


@pytest.mark.parametrize("paired", [False, True])
def test_successes_that_come_back_first_do_not_fool_it(paired):
    """The worse arm's failures take 30 days."""

    def winner(seed):
        rng, arms = np.random.default_rng(seed), bandits.Bernoulli([0.4, 0.6])
        live = Experiment(2, CLICKS, epsilon=0.15, paired=paired, rng=seed)
        mail = np.zeros((3, 0), int)
        for day in range(1000):
            tickets, pulled = live.ask(size=100).tickets()
            rewards = arms.pull(pulled, rng=rng).astype(int)
            mail = np.c_[mail, [day + 30 * ((pulled == 0) & (rewards == 0)), tickets, rewards]]
            live.tell_tickets(*mail[1:, mail[0] == day])
            if live.done:
                return live.result().selected[0]

    assert [winner(seed) for seed in range(30)] == [1] * 30


def lossy_run(noise, lost, **settings):
    live, rng = (
        Experiment(["a", "b"], noise, epsilon=0.01, rng=0, **settings),
        np.random.default_rng(0),
    )
    for _ in range(20):
        tickets, arms = live.ask(size=5000).tickets()
        kept = rng.random(len(tickets)) > lost
        live.tell_tickets(
            tickets[kept], (rng.random(len(arms)) < np.where(arms == "a", 0.05, 0.1))[kept]
        )
    return live


@pytest.mark.parametrize("paired", [False, True])
def test_a_few_lost_tickets_are_taken_at_their_worst(paired):
    live = lossy_run(CLICKS, 0.005, paired=paired)
    assert (live.done, live.result().selected[0]) == (True, "b")
    assert live.pending > 0


@pytest.mark.parametrize(("noise", "lost"), [(CLICKS, 0.2), (SubGaussian(0.25), 0.005)], ids=repr)
def test_a_run_that_lost_tickets_hold_up_says_so(noise, lost):
    live = lossy_run(noise, lost)
    assert (live.done, live.held) == (False, live.result().total_pulls)
    assert f"wait for {live.pending:,} open tickets" in repr(live)
    live.release()
    assert (live.done, live.held) == (True, 0)


def test_filling_is_the_worst_case_for_each_direction():
    live = Experiment(2, Bounded(0, 10), epsilon=1e-3, rng=0)
    tickets, arms = live.ask(size=20_000).tickets()
    rewards = np.random.default_rng(0).uniform(0, 5, 20_000) + 4 * arms
    live.tell_tickets(tickets[100:], rewards[100:])
    interval = live.result().difference(1, 0)
    for side, arm in enumerate([0, 1]):
        copy = pickle.loads(pickle.dumps(live))
        copy.tell_tickets(tickets[:100], 10 * (arms[:100] == arm))
        assert copy.result().difference(1, 0)[side] == pytest.approx(interval[side])


def test_a_round_is_handed_out_once_and_then_awaited():
    live = Experiment(3, CLICKS, epsilon=0.01)
    first, second = live.ask(5), live.ask()
    assert first.counts.sum() + second.counts.sum() == live.pending == 12
    assert len(live.ask()) == 0
    live.release()
    assert live.ask().counts.tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    "settings", [{}, {"paired": True}, {"items": 400}, {"control": 0}], ids=str
)
@pytest.mark.parametrize("noise", [Bounded(-9, 9), UnknownVariance(), SubGaussian(1)], ids=repr)
def test_a_resumed_run_equals_an_unbroken_one(noise, settings):
    def run(resume):
        rng, live = (
            np.random.default_rng(0),
            Experiment(6, noise, 2, epsilon=0.2, rng=0, **settings),
        )
        while not live.done:
            live.ask(size=rng.integers(1, 300)) if rng.random() < 0.3 else live.ask(40)
            tickets, arms = live.pending_tickets()
            fate = rng.random(len(tickets))
            live.tell_tickets(tickets[fate < 0.9], rng.normal(arms / 4)[fate < 0.9])
            live.release(tickets[fate > 0.99])
            live = pickle.loads(pickle.dumps(live)) if resume else live
        return pickle.loads(pickle.dumps(live.result()))

    resumed = run(True)
    assert fingerprint(resumed) == fingerprint(run(False))
    assert set(resumed.selected) == {4, 5}


def test_rewards_near_a_billion_give_the_same_answer():
    def run(offset):
        rng = np.random.default_rng(0)
        live = Experiment(3, UnknownVariance(), epsilon=0.05, rng=0)
        return live.run(lambda arms: offset + rng.normal(arms / 10))

    near, far = run(0), run(1e9)
    assert (near.selected[0], near.total_pulls) == (far.selected[0], far.total_pulls)
    np.testing.assert_allclose(far.upper - 1e9, near.upper, atol=1e-4)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_arms_that_never_vary_end(paired, epsilon):
    live = Experiment(4, UnknownVariance(), epsilon=epsilon, paired=paired)
    result = live.run(lambda arms, *_: np.array([0.1, 0.7, 0.7, 0.3])[arms])
    assert result.certified
    assert result.selected[0] in (1, 2)
    assert result.total_pulls < 5000


def test_skewed_rewards_wait_for_enough_data():
    """The lognormal arm is the better, but usually looks the worse for hundreds of rewards."""

    def run(seed):
        rng, live = (
            np.random.default_rng(seed),
            Experiment(2, UnknownVariance(), epsilon=0.1, rng=seed),
        )
        draw = lambda n: [rng.lognormal(0, 2, n), rng.normal(6, 1, n)]  # noqa: E731
        return live.run(lambda arms: np.choose(arms, draw(len(arms))), max_pulls=4000)

    results = [run(seed) for seed in range(100)]
    assert sum(result.certified and result.selected[0] == 1 for result in results) <= 3
    assert "skewed" in results[0].reason


def test_clipping_answers_for_the_cut_rewards():
    live = Experiment(2, Bounded(0, 10, clip=True), epsilon=0.1)
    rng = np.random.default_rng(0)
    result = live.run(lambda arms: np.where(arms == 0, 3, 1e4 * (rng.random(len(arms)) < 0.1)))
    assert result.selected[0] == 0
    assert "cut to the range" in result.assumptions
    with pytest.raises(ValueError, match="clip"):
        live.tell_sums(0, 10, 50)


@pytest.mark.parametrize("method", [None, bandits.Ladder()], ids=repr)
@pytest.mark.parametrize(
    ("noise", "draw", "message"),
    [
        (SubGaussian(1), lambda rng, n: rng.normal(0, 2, n), "variance.*allows 1.*UnknownVariance"),
        (bandits.PoissonNoise(), lambda rng, n: rng.negative_binomial(2, 0.4, n), "overdispersed"),
    ],
)
def test_data_that_refute_the_noise_are_not_certified(noise, draw, message, method):
    live, rng = Experiment(["a", "b"], noise, epsilon=0.1, method=method), np.random.default_rng(0)
    live.tell(["a", "b"] * 1000, draw(rng, 2000) + [0, 3] * 1000)
    with pytest.warns(bandits.UncertifiedWarning, match=message):
        result = live.result()
    assert (result.certified, result.status, result.selected[0]) == (False, "refuted", "b")


@pytest.mark.parametrize("method", [None, bandits.Ladder()], ids=repr)
def test_later_data_can_refute_an_answer_that_still_stands(method):
    live = Experiment(["a", "b"], CLICKS, epsilon=0.1, method=method)
    live.tell_sums(["a", "b"], 100, [80, 20])
    assert live.done
    live.tell_sums(["a", "b"], 1000, [500, 550])
    assert live.result().certified
    live.tell_sums(["a", "b"], 10_000, [2000, 8000])
    with pytest.warns(bandits.UncertifiedWarning, match="'b' is now better"):
        result = live.result()
    assert (result.certified, result.selected[0]) == (False, "a")


@pytest.mark.parametrize("mean", [0.02, 1, 50])
@pytest.mark.parametrize("size", [3, 30, 300])
def test_true_assumptions_are_not_refuted(mean, size):
    """A table of 20,000 arms shares one risk of under 1e-4, and stands for as many runs of one."""
    rng, shape = np.random.default_rng(0), (size, 20_000)
    for noise, scores in (
        (SubGaussian(mean), rng.normal(0, mean**0.5, shape)),
        (bandits.PoissonNoise(), rng.poisson(mean, shape)),
        (bandits.ExponentialNoise(), rng.exponential(mean, shape)),
    ):
        worst = np.argsort(-scores.var(axis=0) / scores.mean(axis=0).clip(mean))[:20]
        assert all(bandits.certify(scores[:, [arm]], noise).status == "proved" for arm in worst)


def test_a_trend_between_periods_is_no_excess_variance():
    live, rng = Experiment(2, SubGaussian(1), epsilon=0.01), np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for day in range(20):
            live.tell([0, 1] * 100, rng.normal(50 * day, 1, 200))
        assert live.result().status == "running"


def test_the_assumptions_follow_the_method_and_the_design():
    def of(noise=CLICKS, **settings):
        return Experiment(2, noise, epsilon=0.1, **settings).result().assumptions

    assert "drift in any way" in of()
    assert "constant within a period" in of(SubGaussian(1))
    assert "Any drift voids" in of(method=bandits.Ladder())
    assert "Any drift voids" in of(bandits.ExponentialNoise())
    assert "about that law" in of(paired=True)
    assert "given items" in of(items=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Experiment(2, bandits.ExponentialNoise(), epsilon=1, method=Pairwise()), "Ladder"),
        (lambda: Experiment(2, UnknownVariance(), epsilon=1, method=bandits.Ladder()), "Pairwise"),
        (lambda: Experiment(2, UnknownVariance(), epsilon=1, method=bandits.LUCB()), "Pairwise"),
        (lambda: Experiment(2, UnknownVariance(), epsilon=1).tell_sums(0, 5, 5), "squares="),
        (
            lambda: Experiment(2, Bounded(0, 9), epsilon=1).tell_sums(0, 5, 20, squares=3),
            "variance",
        ),
        (lambda: Experiment(2, CLICKS, epsilon=1).tell([0, 1], [0, 1], period=[1]), "length 1"),
        (
            lambda: Experiment(2, CLICKS, epsilon=1).tell([0, 1], [0, 1], period=[1, None]),
            "missing",
        ),
        (lambda: Experiment(["a"], CLICKS, epsilon=1, control="b"), "control"),
        (lambda: Experiment(2, CLICKS, epsilon=1, control=0, method=bandits.Ladder()), "Pairwise"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
