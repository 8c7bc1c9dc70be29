"""Rewards get their period by the table in docs/experiments.md, and never by a guess."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from itlearn import bandits
from itlearn.bandits import Experiment
from saved_fields import decode

CLICKS = bandits.BernoulliNoise()


def periods(live):
    """For each period, its number of rewards by arm."""
    history = decode(live.__getstate__())["metrics"][0]["history"]
    arms = np.arange(len(history["lengths"])).repeat(history["lengths"])
    table = np.zeros((history["begun"], len(history["lengths"])), int)
    table[history["periods"], arms] = history["answered"]["counts"]
    return table.tolist()


def gap(live, arm=1, rival=0):
    return live.result()._compare(np.array([arm]), np.array([rival]))[0].item()


def certifies(live, arm):
    return live.result().certified and live.result().selected[0] == arm


def log_of_days(days=6, size=3000):
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(days), size)
    arm = np.where(rng.random(len(day)) < 0.2 + 0.1 * day, "a", rng.choice(["b", "c"], len(day)))
    sale = rng.random(len(day)) < (0.1 + 0.05 * day) * np.where(arm == "b", 1.1, 1)
    dates = pd.Timestamp("2026-03-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"day": dates, "arm": arm, "sale": sale})


def by_day(live, log):
    for _, rows in log.groupby("day"):
        live.tell(rows.arm, rows.sale)


def by_day_and_arm(live, log):
    for (day, arm), rows in log.groupby(["day", "arm"]):
        live.tell_sums(arm, len(rows), rows.sale.sum(), period=day.date())


def by_arm(live, log):
    for arm, rows in log.groupby("arm"):
        totals = rows.groupby("day").sale.agg(["size", "sum"])
        live.tell_sums(arm, totals["size"], totals["sum"], period=totals.index)


def after_asking(live, log):
    for day, rows in log.groupby("day"):
        live.ask(size=5000)
        live.tell(rows.arm, rows.sale, period=np.datetime64(day))


@pytest.mark.parametrize(
    "tell",
    [
        by_day,
        by_arm,
        by_day_and_arm,
        after_asking,
        lambda live, log: live.tell(log.arm, log.sale, period=log.day),
        lambda live, log: live.tell(log.arm, log.sale[::-1], period=log.day.sample(frac=1)),
    ],
)
def test_every_way_to_tell_a_log_gives_its_days(tell):
    log, live = log_of_days(), Experiment(["a", "b", "c"], CLICKS, epsilon=0)
    tell(live, log)
    days = log.groupby(["arm", "day"]).sale.agg(["size", "mean"])
    weights = np.minimum(days.loc["a", "size"], days.loc["b", "size"])
    assert periods(live) == days["size"].unstack("arm").to_numpy().tolist()
    gaps = days.loc["b", "mean"] - days.loc["a", "mean"]
    assert gap(live) == pytest.approx(np.average(gaps, weights=weights))
    assert (live.pending, live.held) == (0, 0)


NOISES = {
    "bernoulli": (CLICKS, lambda rng, means: 1.0 * (rng.random(len(means)) < means)),
    "bounded": (bandits.Bounded(0, 1), lambda rng, means: rng.beta(3 * means, 3 - 3 * means)),
    "proxy": (bandits.SubGaussian(1), lambda rng, means: rng.normal(means)),
    "counts": (bandits.PoissonNoise(), lambda rng, means: 1.0 * rng.poisson(means)),
    "waits": (bandits.ExponentialNoise(), lambda rng, means: rng.exponential(means)),
    "unknown": (bandits.UnknownVariance(), lambda rng, means: rng.exponential(means)),
}


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("seed", range(6))
def test_labelled_data_give_one_result_however_they_are_split_and_ordered(kind, seed):
    rng, (noise, draw) = np.random.default_rng(seed), NOISES[kind]
    arms, days = rng.integers(2, 6), rng.integers(1, 9)
    sizes = rng.integers(2, 400, (days, arms)) * (rng.random((days, arms)) < 0.9)
    day, arm = (column.repeat(sizes.ravel()) for column in np.indices(sizes.shape).reshape(2, -1))
    rewards = draw(rng, 0.1 + 0.05 * day + 0.08 * arm)

    def numbers(live):
        result = live.result()
        exact = result.selected.tolist(), result.status, result.pulls.tolist(), live.held
        ends = [result.difference(0, other) for other in range(1, arms)]
        return exact, [result.epsilon, *np.ma.filled(result.means, 0), *np.ravel(ends)]

    whole = Experiment(arms, noise, epsilon=0.02, method=bandits.Pairwise())
    whole.tell(arm, rewards, period=day)
    exact, close = numbers(whole)
    for _ in range(4):
        live, call_of = (
            Experiment(arms, noise, epsilon=0.02, method=bandits.Pairwise()),
            rng.integers(8, size=sizes.shape),
        )
        # Some calls are retried, and some come as totals.
        for call in rng.permutation([*range(8), *rng.integers(8, size=3)]):
            rows = rng.permutation(np.flatnonzero(call_of[day, arm] == call))
            if rng.random() < 0.5:
                live.tell(arm[rows], rewards[rows], period=day[rows])
                continue
            table = pd.DataFrame({k: rewards[rows] ** k for k in range(4)})
            table = table.groupby([day[rows], arm[rows]]).sum()
            at_day, of_arm = (table.index.get_level_values(k).to_numpy() for k in (0, 1))
            counts, sums, squares, cubes = table.to_numpy().T
            live.tell_sums(of_arm, counts, sums, squares=squares, cubes=cubes, period=at_day)
        assert numbers(live) == (exact, pytest.approx(close, rel=1e-6, abs=1e-9))


def test_a_label_takes_each_arms_rewards_once_unless_they_are_replaced():
    live = Experiment(["a", "b"], CLICKS, epsilon=0.001)
    for _ in range(3):
        live.tell_sums(["a", "b"], 5000, [250, 295], period=datetime.date(2026, 3, 2))
    before = live.__getstate__()
    with pytest.raises(ValueError, match=r"arm 'b' already has 5000 .*2026-03-02.*replace=True"):
        live.tell_sums("b", [100, 300], [5, 300], period=["2026-03-03", "2026-03-02"])
    with pytest.raises(ValueError, match="needs period="):
        live.tell(["a", "b"], [0, 1], replace=True)
    assert live.__getstate__() == before
    live.tell_sums("b", 4000, 100, period="2026-03-02", replace=True)
    assert (periods(live), live.result().means.tolist()) == ([[5000, 4000]], [0.05, 0.025])


def test_a_revision_reopens_the_answer_and_new_data_do_not():
    live = Experiment(2, CLICKS, epsilon=0.001)
    live.tell_sums([0, 1], 5000, [250, 900], period=0)
    assert certifies(live, 1)
    live.tell_sums([0, 1], 10, [1, 0], period=1, replace=True)
    assert live.done
    live.tell_sums(1, 5000, 251, period=0, replace=True)
    assert not live.done
    assert live.ask(size=10).counts.sum() == 10
    live.tell_sums(1, 5000, 25, period=0, replace=True)
    assert certifies(pickle.loads(pickle.dumps(live)), 0)


def test_a_revision_of_the_spread_counts_however_far_the_rewards_are_from_zero():
    arms, first = [0, 1] * 400, 1e6 + np.random.default_rng(0).normal(size=800)
    revised = first + np.concatenate([[1000, 0, -1000], np.zeros(797)])
    live, fresh = (Experiment(2, bandits.GaussianNoise(), epsilon=0.01) for _ in range(2))
    live.tell(arms, first, period=0)
    live.tell(arms, revised, period=0, replace=True)
    fresh.tell(arms, revised, period=0)
    assert live.result().difference(0, 1) == pytest.approx(fresh.result().difference(0, 1))


def test_single_rewards_do_not_wait_for_a_batch_that_was_released():
    live = Experiment(2, CLICKS, epsilon=0.01)
    live.ask(size=100_000)
    live.tell(0, 0)
    live.release()
    for arm in np.random.default_rng(0).integers(2, size=200):
        live.tell(arm, arm)
    assert certifies(live, 1)


def test_running_totals_are_one_label():
    running, once = (Experiment(2, CLICKS, epsilon=0) for _ in range(2))
    for day in range(1, 9):
        running.tell_sums([0, 1], 1000 * day, [50 * day, 52 * day], period="all", replace=True)
        assert not running.done
    once.tell_sums([0, 1], 8000, [400, 416], period="all")
    assert running.result().difference(0, 1) == once.result().difference(0, 1)


@pytest.mark.parametrize("added", [[5000, 5000, 5000], [9000, 1000, 0], [900, 100, 900]])
def test_running_totals_whose_split_changes_are_refused(added):
    arms, counts = ["old", "new", "bold"], np.array([45_000, 5000, 5000])
    live = Experiment(arms, CLICKS, epsilon=0.001, control="old")
    live.tell_sums(arms, counts, 0.04 * counts, period="all")
    before, sales = live.__getstate__(), 0.06 * np.array(added)
    with pytest.raises(
        ValueError, match=r"^arm '\w+' had .*\"all\".*difference under a new period="
    ):
        live.tell_sums(arms, counts + added, 0.04 * counts + sales, period="all", replace=True)
    assert live.__getstate__() == before
    live.tell_sums(arms, added, sales, period="since")
    assert gap(live) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.99, 0.01], [0.2] * 5])
@pytest.mark.parametrize("size", [10, 10_000])
def test_running_totals_of_a_steady_random_split_are_accepted(shares, size):
    rng, live = np.random.default_rng(0), Experiment(len(shares), CLICKS, epsilon=0)
    days = rng.multinomial(rng.geometric(1 / size, 300), shares).cumsum(axis=0)
    for counts in days:
        live.tell_sums(range(len(shares)), counts, counts // 20, period="all", replace=True)
    assert periods(live) == [days[-1].tolist()]


@pytest.mark.parametrize(
    ("calls", "split"),
    [
        ([([0, 1], [5000, 5000])], None),  # One arm's rows were lost.
        ([([0, 1], [3000, 3000])], None),  # Some rows had the wrong arm.
        ([([0], [5100]), ([1], [5100])], None),
        ([([0, 1], [5100, 5100])], [1, 1]),
    ],
)
def test_wrong_counts_can_be_corrected(calls, split):
    live = Experiment(2, CLICKS, epsilon=0, split=split)
    live.tell_sums([0, 1], [5000, 1000], [250, 50], period=0)
    for arms, counts in calls:
        live.tell_sums(arms, counts, np.array(counts) // 20, period=0, replace=True)
    assert periods(live) == [[counts[0]] * 2] and live.result().status != "refuted"


def test_exact_counts_go_to_their_batch_however_late():
    live = Experiment(3, CLICKS, epsilon=0)
    batches = [live.ask(size=size) for size in (300, 600, 300)]
    for arm in 2, 0, 1:
        for batch in batches[1], batches[0], batches[2]:
            live.tell_sums(arm, batch.counts[arm], 10)
    assert (periods(live), live.pending) == ([[100] * 3, [200] * 3, [100] * 3], 0)


def test_other_rewards_of_one_arm_are_refused():
    live = Experiment(2, CLICKS, epsilon=0.001)
    live.ask(size=1000)
    for call in lambda: live.tell_sums([0], 5000, [500]), lambda: live.tell(1, [0, 1]):
        with pytest.raises(ValueError, match="period="):
            call()
    assert (live.pending, live.result().total_pulls) == (1000, 0)


@pytest.mark.parametrize("lag", [0, 2, 7])
def test_totals_that_differ_from_their_batches_and_come_late_keep_their_days(lag):
    live, rng, late = Experiment(3, CLICKS, epsilon=0), np.random.default_rng(0), []
    for day in range(20):
        batch = live.ask(size=30_000)
        counts = 100 * rng.poisson(rng.choice([0.5, 0.97, 2]) * batch.counts / 100)
        percent = np.array([10, 10, 5])[batch.arms] + 40 * (day % 2)
        late.append((batch.arms, counts, counts * percent // 100))
        if len(late) > lag:
            live.tell_sums(*late.pop(0))
    assert (live.held, live.pending, len(periods(live))) == (0, 0, 20 - lag)
    assert [gap(live, 0, 1), gap(live, 0, 2)] == pytest.approx([0, 0.05], abs=1e-12)


def test_a_count_of_zero_says_that_an_arm_did_not_run():
    live = Experiment(["old", "new"], CLICKS, epsilon=0)
    for _ in range(3):
        live.tell_sums(["old", "new"], [10_000, 0], [800, 0])
    live.tell_sums(["old", "new"], 5000, [200, 260])
    assert gap(live) == pytest.approx(0.012)


def test_the_sizes_of_periods_of_single_rewards_do_not_depend_on_their_arms():
    sizes = []
    for share in 0.5, 0.9, 0.02:
        live, rng = Experiment(2, CLICKS, epsilon=0), np.random.default_rng(0)
        for arm in (rng.random(2000) < share).tolist():
            live.tell(int(arm), 0)
        sizes.append(np.sum(periods(live), axis=1).tolist())
    assert sizes[0] == sizes[1] == sizes[2]
    assert 1900 < sum(sizes[0]) <= 2000


def test_a_new_label_cuts_a_period_of_single_rewards():
    live = Experiment(2, CLICKS, epsilon=0)
    for arm, label in zip([0, 1, 1, 0, 1, 0], "aaabbc", strict=True):
        live.tell(arm, 1, period=label)
    assert (periods(live), live.held) == ([[1, 2], [1, 1]], 1)


@pytest.mark.parametrize("replace", [False, True])
def test_a_day_that_was_reported_singly_is_not_counted_again_from_its_totals(replace):
    live = Experiment(["a", "b", "c"], CLICKS, epsilon=0)
    for arm in "ab" * 50:
        live.tell(arm, 1, period="03-02")
    live = pickle.loads(pickle.dumps(live))
    with pytest.raises(ValueError, match=r"arm 'a' .*03-02. one at a time"):
        live.tell_sums(["a", "b"], 50, [50, 50], period="03-02", replace=replace)
    live.tell_sums("c", 50, 50, period="03-02")
    assert live.result().pulls.tolist() == [50, 50, 50]


@pytest.mark.parametrize("size", [None, 1, 100])
def test_single_rewards_that_were_asked_for_follow_the_rounds(size):
    """Even arm after arm, and while arms are paused."""
    runs = []
    for singly in False, True:
        live, rng = Experiment(3, CLICKS, epsilon=0.05, rng=0), np.random.default_rng(0)
        while batch := live.ask(size=size):
            tickets, arms = np.sort(batch.tickets()[0]), batch.arms.repeat(batch.counts)
            rewards = rng.random(len(arms)) < np.array([0.1, 0.5, 0.6])[arms]
            if not singly:
                live.tell_tickets(tickets, rewards)
            for arm, reward in zip(arms, rewards, strict=True) if singly else ():
                live.tell(arm, reward)
        assert certifies(live, 2)
        runs.append(periods(live))
    assert runs[0] == runs[1]


def test_periods_that_no_two_arms_share_are_held_and_named():
    live, arms = Experiment(2, CLICKS, epsilon=0.01), np.arange(2000) % 2
    live.tell(arms, arms, period=np.arange(2000))
    assert (live.held, live.done) == (2000, False)
    assert "share no period" in live.result().reason
    assert live.forecast().pulls > 0


def test_a_label_that_waits_for_another_arm_says_so():
    live = Experiment(["a", "b"], CLICKS, epsilon=0)
    live.tell_sums("a", 9000, 4500, period=0)
    assert "9,000 held" in repr(live)
    assert "no rewards of 'b'" in repr(live)
    live.tell_sums("b", 1000, 500, period=0)
    assert live.held == 0


@pytest.mark.parametrize(
    "settings", [{"method": bandits.Ladder()}, {"paired": True}, {"items": 10}], ids=str
)
def test_without_periods_a_label_is_refused(settings):
    with pytest.raises(ValueError, match="period="):
        Experiment(2, CLICKS, epsilon=0.01, **settings).tell([0, 1], [1, 0], period=0)


def test_tell_and_release_touch_only_the_pulls_of_their_own_object(tmp_path):
    live, other = (Experiment.open(tmp_path / "x.db", 2, CLICKS, epsilon=0) for _ in range(2))
    tickets, _ = live.ask(size=100).tickets()
    for call in (
        other.release,
        lambda: other.tell([0, 1] * 50, [0] * 100),
        lambda: other.tell([0, 1], [0, 1], period=0),
    ):
        other.ask(size=10)
        call()
        assert live.pending == 100
    other.tell(0, 1)
    with pytest.raises(ValueError, match="period="):
        other.tell(0, [0] * 50)
    live.tell_tickets(tickets, np.zeros(100))
    assert live.result().total_pulls == 203


@pytest.mark.parametrize("noise", [CLICKS, bandits.PoissonNoise()], ids=repr)
def test_a_daily_job_is_not_held_up_by_the_batches_of_earlier_jobs(tmp_path, noise):
    for day in range(3):
        with Experiment.open(tmp_path / "x.db", 2, noise, epsilon=0) as live:
            live.tell_sums([0, 1], 5000, [250, 290 + 300 * (day == 2)], period=day)
            assert (live.held, live.done) == (0, day == 2)
            live.ask(size=10_000)


def test_batches_follow_the_split_and_counts_that_refute_it_are_reported():
    live = Experiment(["a", "b"], CLICKS, epsilon=0.001, split={"b": 1, "a": 9}, rng=0)
    assert live.ask(size=10**6).counts.tolist() == [900_000, 100_000]
    live.release()
    assert live.run(lambda arms: arms == "b").certified
    live.tell_sums(["a", "b"], [8000, 2000], [0, 2000])
    with pytest.warns(bandits.UncertifiedWarning):
        assert pickle.loads(pickle.dumps(live)).result().status == "refuted"


def test_cubes_let_totals_be_judged_for_skewness_as_rewards_are():
    rng, noise = np.random.default_rng(0), bandits.UnknownVariance()
    rewards = np.stack([rng.lognormal(0, 2, 1000), rng.normal(-20, 1, 1000)])
    counts, sums, squares, cubes = ((rewards**power).sum(1) for power in range(4))
    each, with_cubes, without = (Experiment(2, noise, epsilon=0) for _ in range(3))
    each.tell(np.repeat([0, 1], 1000), rewards.ravel())
    with_cubes.tell_sums([0, 1], counts, sums, squares=squares, cubes=cubes)
    without.tell_sums([0, 1], counts, sums, squares=squares)
    assert (each.done, with_cubes.done, without.done) == (False, False, True)
    with pytest.raises(ValueError, match=r"cubes\[0\] is .*not a skewness"):
        each.tell_sums([0, 1], counts, sums, squares=squares, cubes=cubes * 1e3)


def test_a_method_that_pools_refuses_periods():
    live = Experiment(2, CLICKS, epsilon=0.01, method=bandits.Ladder())
    with pytest.raises(ValueError, match="leave period= out"):
        live.tell([0, 1], [1, 0], period=0)


def test_counts_of_totals_are_read_as_whole_numbers():
    test = Experiment(2, bandits.BernoulliNoise(), epsilon=0.01)
    for converted in [True, True], pd.Series([True, True]):
        with pytest.raises(TypeError, match="counts holds booleans"):
            test.tell_sums([0, 1], converted, [1, 1])
    test.tell_sums([0, 1], [2**53 + 1, 3], [1, 1])
    assert test.result().pulls.tolist() == [2**53 + 1, 3]
