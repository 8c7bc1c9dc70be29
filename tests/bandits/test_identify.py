"""What holds for every method."""

import dataclasses
import pickle

import numpy as np
import pytest
from itlearn import bandits
from itlearn.bandits import Bernoulli, Gaussian, identify
from support import fingerprint, shortfall

METHODS = [
    bandits.Ladder(independent=True),
    bandits.Ladder(independent=False),
    bandits.WNElim(),
    bandits.MedElim(),
    bandits.VMedElim(),
    bandits.AdaptedMedElim(),
]
every_method = pytest.mark.parametrize("method", METHODS, ids=repr)


def random_arms(rng):
    n = int(rng.choice([1, 2, 3, 5, 17, 100, 600]))
    means = rng.choice([rng.random(n), rng.integers(0, 3, n) / 2])
    match rng.integers(5):
        case 0:
            return Gaussian(means, variances=10 ** rng.uniform(-6, 2, n) * (rng.random(n) < 0.8))
        case 1:
            return Gaussian(means - 1e6, variances=0.5)
        case 2:
            return Bernoulli(means)
        case 3:
            return bandits.Categorical([-2, 0, 1], rng.dirichlet([0.3] * 3, n))
        case _:
            return bandits.Empirical([rng.random(rng.integers(1, 6)) for _ in range(n)])


@every_method
def test_random_problems(method):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(150):
        arms, minimize = random_arms(rng), rng.random() < 0.5
        n, sign = len(arms), -1 if minimize else 1
        m, epsilon = rng.choice([1, n, rng.integers(1, n + 1)]), rng.choice([0.01, 0.2, 5])
        budget = rng.choice([None, n, 3 * n + 1, 5000 * n])
        goal = {"epsilon": epsilon, "delta": 1e-3, "minimize": minimize, "max_pulls": budget}
        result = identify(arms, m, method=method, rng=rng, **goal)
        assert shortfall(sign * arms.means, result.selected, m) <= result.epsilon + 1e-12
        assert result.total_pulls == result.pulls.sum() <= (budget or np.inf)
        assert result.method == method
        if result.certified:
            assert result.epsilon <= epsilon
        else:
            assert (result.status, result.total_pulls) == ("max_pulls", budget)
        if result.total_pulls:
            assert result.pulls.min() >= 1
            assert (np.diff(sign * result.means[result.selected]) <= 0).all()
        misses += not ((result.lower <= arms.means) & (arms.means <= result.upper)).all()
    assert misses <= 1


def error_rate(method, delta, proxy=1):
    """On two arms of variance 1, one of which is worse by a hair over epsilon."""
    samples = np.add.outer([0, 0.02002], [-1, 1])
    arms = bandits.Empirical(samples, noise=bandits.SubGaussian(proxy))
    study = bandits.simulate(arms, [method], epsilon=0.02, delta=delta, runs=4000, rng=0)
    assert study.certified.all()
    return 1 - study.correct.mean()


@pytest.mark.parametrize(
    ("method", "weakened"),
    [
        (bandits.Ladder(), {"delta": 0.999}),
        (bandits.Ladder(), {"proxy": 1 / 4}),
        (bandits.WNElim(), {"delta": 0.999}),
        (bandits.WNElim(), {"proxy": 1 / 8}),
        # These schedules are so cautious that no delta makes them err, but too few pulls do.
        (bandits.MedElim(), {"proxy": 1 / 64}),
        (bandits.VMedElim(), {"proxy": 1 / 64}),
        (bandits.AdaptedMedElim(), {"proxy": 1 / 256}),
    ],
    ids=repr,
)
def test_the_error_rate_is_below_delta_unless_the_threshold_is_weakened(method, weakened):
    delta = 0.002
    assert error_rate(method, delta) <= delta
    assert error_rate(method, **{"delta": delta} | weakened) > 5 * delta


@every_method
def test_a_budget_that_is_just_enough_changes_nothing(method):
    arms = Gaussian(np.linspace(0, 1, 90), variances=np.r_[np.ones(88), 50, 1e-3])
    goal = {"epsilon": 0.2, "method": method, "rng": 4}
    free = identify(arms, 2, **goal)
    assert fingerprint(identify(arms, 2, max_pulls=free.total_pulls, **goal)) == fingerprint(free)
    assert not identify(arms, 2, max_pulls=500, **goal).certified


@every_method
def test_one_pull_each_still_picks_the_best_looking(method):
    result = identify(Bernoulli([0, 0, 1, 0, 1, 0]), 2, epsilon=0.1, max_pulls=6, method=method)
    assert (result.selected.tolist(), result.certified, result.epsilon) == ([2, 4], False, 1)


@every_method
def test_variances_across_the_whole_float_range(method):
    variances = 0.5 ** np.arange(1074.0)
    means = np.random.default_rng(0).random(len(variances))
    result = identify(Gaussian(means, variances=variances), 4, epsilon=0.01, method=method, rng=0)
    assert result.certified
    assert shortfall(means, result.selected, 4) <= 0.01


@every_method
def test_results_are_frozen_and_pickle(method):
    result = identify(Gaussian(10 * np.arange(30)), 12, epsilon=0.5, method=method, rng=0)
    copy = pickle.loads(pickle.dumps(result))
    assert fingerprint(copy) == fingerprint(result)
    assert type(copy.total_pulls) is int
    assert repr(copy).startswith("Identification(selected=[29, 28,")
    assert max(map(len, repr(copy).splitlines())) < 160
    for each in (result, copy):
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.means = None
        arrays = each.selected, each.means, each.pulls, each.lower, each.upper
        assert not any(array.flags.writeable for array in arrays)


def test_totals_may_pass_64_bits():
    result = identify(Gaussian(np.zeros(1000)), epsilon=2e-8, method=bandits.WNElim(), rng=0)
    assert result.total_pulls == sum(result.pulls.tolist()) > 2**64


@every_method
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"m": 0}, "m is 0"),
        ({"m": 4}, "m is 4.*3"),
        ({"delta": 0}, "delta is 0"),
        ({"delta": 1}, "delta is 1"),
        ({"delta": np.nan}, "delta is NaN"),
        ({"epsilon": -1}, "epsilon is -1"),
        ({"epsilon": np.inf}, "epsilon is inf"),
        ({"epsilon": 1e-10}, r"epsilon is 1e-10.*2\*\*62"),
        ({"epsilon": 1e-300}, "epsilon is 1e-300"),
        ({"max_pulls": 2}, "max_pulls is 2 but there are 3 arms"),
        ({"arms": Gaussian([1e9, 1e9], variances=1e-14), "epsilon": 1e-7}, "100 float spacings"),
    ],
)
def test_bad_values_are_named(method, settings, message):
    with pytest.raises(ValueError, match=message):
        identify(**{"arms": Gaussian([0, 1, 2]), "epsilon": 0.1, "method": method} | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"arms": [0, 1]},
        {"m": 1.5},
        {"m": True},
        {"epsilon": "0.1"},
        {"epsilon": None},
        {"method": "ladder"},
        {"method": bandits.WNElim},
        {"minimize": "yes"},
        {"progress": "bar"},
        {"rng": "seed"},
    ],
)
def test_bad_types_are_named(settings):
    with pytest.raises(TypeError, match=f"^{next(iter(settings))} is"):
        identify(**{"arms": Gaussian([0, 1]), "epsilon": 0.1} | settings)
