import pickle

import numpy as np
import pytest
from itlearn import bandits
from itlearn.bandits import Bernoulli, Gaussian, Ladder, identify
from scipy import optimize, special
from support import data_file, shortfall

UNIFORM = np.random.default_rng(0).random(200)


def mean_pulls(arms, m, epsilon, seeds=5, **settings):
    runs = [identify(arms, m, epsilon=epsilon, rng=seed, **settings) for seed in range(seeds)]
    assert all(run.certified and shortfall(arms.means, run.selected, m) <= epsilon for run in runs)
    return np.mean([run.total_pulls for run in runs])


def test_it_is_the_default():
    assert identify(Gaussian([0, 1]), epsilon=1).method == Ladder(independent=True)


@pytest.mark.parametrize(
    ("means", "m", "epsilon", "reference"),
    [
        (np.arange(2000) < 10, 10, 1e-6, 1.4e5),
        (UNIFORM, 100, 0, 3.6e8),
        (UNIFORM, 100, 0.1, 4.6e5),
        (np.arange(200) < 199, 199, 0.01, 2.4e4),
        ([1, 0], 1, 0.1, 89),
    ],
)
def test_edge_cases_cost_what_the_reference_version_does(means, m, epsilon, reference):
    assert reference / 2 < mean_pulls(Gaussian(means), m, epsilon) < 2 * reference


def test_independence_saves_pulls_on_dense_means():
    arms = Gaussian(np.random.default_rng(0).random(20_000))
    cautious = mean_pulls(arms, 50, 0.1, 2, method=Ladder(independent=False))
    assert mean_pulls(arms, 50, 0.1, 2) < 0.7 * cautious


def test_rare_clicks_cost_far_less_than_under_the_variance_proxy():
    rates = np.linspace(0.001, 0.01, 80)
    assert 10 * mean_pulls(Bernoulli(rates), 1, 0.001) < mean_pulls(
        Gaussian(rates, variances=0.25), 1, 0.001
    )


@pytest.mark.parametrize("family", [bandits.Poisson, bandits.Exponential])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("epsilon", [0, 0.05])
def test_unbounded_families_at_any_scale(family, scale, sign, epsilon):
    arms = family(scale * (0.1 + UNIFORM[:40]))
    result = identify(arms, 5, epsilon=epsilon * scale, minimize=sign < 0, rng=0)
    assert result.certified
    assert shortfall(sign * arms.means, result.selected, 5) <= epsilon * scale
    assert ((result.lower < arms.means) & (arms.means < result.upper)).all()


@pytest.mark.parametrize(
    "arms",
    [
        Gaussian([2, 1, 1, 0]),
        Gaussian(np.array([2, 1, 1, 0]) + 1e9),
        Bernoulli([0.9, 0.5, 0.5, 0]),
        Bernoulli([1, 0, 0, 0]),
        Bernoulli([1, 1, 1, 0]),
        bandits.Poisson([5, 3, 3, 0]),
    ],
)
def test_a_tie_at_epsilon_zero_ends_at_the_cap(arms):
    with pytest.warns(bandits.UncertifiedWarning, match="tie") as caught:
        result = identify(arms, 2, epsilon=0, rng=0)
    assert caught[0].filename == __file__
    assert (result.certified, result.status, result.pulls.max()) == (False, "cap", 2**53)
    assert 0 < result.epsilon < 1e-5
    assert shortfall(arms.means, result.selected, 2) == 0


def test_ties_away_from_the_cut_or_without_noise_are_settled():
    assert identify(Gaussian([1, 1, 0, 0]), 2, epsilon=0, rng=0).certified
    exact = identify(Gaussian([1, 1, 1], variances=0), 2, epsilon=0)
    assert (exact.certified, exact.selected.tolist(), exact.total_pulls) == (True, [0, 1], 3)


def test_a_larger_budget_proves_more():
    budgets = [200, 2000, 20_000, 200_000, 2_000_000]
    proved = [
        identify(Gaussian(UNIFORM), 10, epsilon=1e-3, max_pulls=b, rng=0).epsilon for b in budgets
    ]
    assert proved == sorted(proved, reverse=True)
    assert proved[-1] < 0.05 < 1 < proved[0]


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.parametrize(("n", "m"), [(2, 1), (40, 2), (40, 10), (40, 39), (40_000, 25)])
def test_the_epsilon_proved_matches_the_definition(n, m, independent):
    rng, epsilon, delta = np.random.default_rng(m), 0.01, 0.05
    v, t, mean = rng.pareto(1, n) + 0.1, rng.integers(1, 500, n), rng.random(n)

    def radius(a):
        def b(p, rho, a):
            return np.sqrt(2 * (p + rho) * np.log((1 + np.sqrt(1 + p / rho) / a) / 2)) / p

        return np.minimum(b(t / v, (2 * epsilon) ** -2, 0.9 * a), b(t / v, 1 / v, 0.1 * a))

    lower = mean - radius(0.2 * delta * v / v.sum())
    answer = np.argsort(-lower)[:m]
    ranks = {-(-k * m // 10) for k in (2, 5, 8)} - {m} if independent else set()
    ceilings = [
        np.sort(mean + radius(special.betaincinv(m - r + 1, r, 0.2 * delta / len(ranks))))[-r]
        for r in ranks
    ]
    floor = optimize.brentq(
        lambda x: np.sort(np.maximum(v, x))[-m:].sum() - v.sum(), 0, 2 * v.sum()
    )
    upper = mean + radius((0.6 if ranks else 0.8) * delta * np.maximum(v, floor) / v.sum())
    ceilings += [np.sort(upper)[-m], np.delete(upper, answer).max()]

    method = Ladder(independent=independent)
    live = bandits.Experiment(n, bandits.SubGaussian(v), m, epsilon=epsilon, method=method)
    live.tell_sums(np.arange(n), t, t * mean)
    assert set(live.result().selected) == set(answer)
    assert live.result().epsilon == pytest.approx(max(0, min(ceilings) - lower[answer].min()), 1e-7)


def test_the_top_ten_of_five_thousand_captions():
    counts = np.loadtxt(data_file("caption_559_klucb.csv"), delimiter=",", skiprows=1)[:, 1:]
    arms = bandits.Categorical([0, 0.5, 1], np.random.default_rng(0).permutation(counts))
    assert mean_pulls(arms, 10, 0.05, seeds=20) <= 330_000
    assert max(identify(arms, 10, epsilon=0.05, rng=seed).rounds for seed in range(20)) <= 100


def wide_arms(scale):
    rng = np.random.default_rng(0)
    return Gaussian(rng.random(70_000), variances=scale * 10 ** rng.uniform(-1, 1, 70_000))


@pytest.mark.parametrize(("scale", "least", "most"), [(1, 2.5, 5), (1e-4, 1, 1.5)])
def test_a_wide_second_round_leaps_only_if_the_first_decided_little(scale, least, most):
    arms = wide_arms(scale)
    live = bandits.Experiment(
        len(arms), arms.noise, 10, epsilon=0.01, method=bandits.Ladder(), rng=0
    )
    live.tell(live.ask().arms, arms.pull(np.arange(len(arms)), rng=0))
    resumed = pickle.loads(pickle.dumps(live))
    batch = live.ask()
    assert least < batch.counts.mean() < most
    np.testing.assert_array_equal(resumed.ask().counts, batch.counts)


def test_a_wide_run_costs_what_the_reference_version_does():
    """The reference version spends 99 pulls for each unit of variance on 100,000 such arms."""
    arms = wide_arms(1)
    assert mean_pulls(arms, 10, 0.1, seeds=3) < 1.1 * 99 * arms.variances.sum()


def test_staying_on_a_crowded_level_saves_pulls():
    """Changing level as soon as its leaders settle costs about 121 for each unit of variance."""
    arms = wide_arms(1)
    assert mean_pulls(arms, 100, 0.1) < 112 * arms.variances.sum()
