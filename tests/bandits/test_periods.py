"""However a log is told, its rewards fall into the right periods."""

import datetime

import numpy as np
import pandas as pd
import pytest
from itlearn import bandits
from itlearn.bandits import Experiment

CLICKS = bandits.BernoulliNoise()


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
