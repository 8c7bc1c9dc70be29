"""The sweep of comparisons by period and by item, and of what a result reports."""

import numpy as np
from itlearn import bandits
from sweeps import call, picture, uniform

UNIT = bandits.Bounded(0, 1)
ARMS, ROWS = (3, 1000, 10**5), (10, 10**4, 10**6)


def live(arms, days=5, **settings):
    experiment = bandits.Experiment(arms, UNIT, epsilon=0.01, **settings)
    for day in range(days):
        experiment.tell_sums(np.arange(arms), 100, 100 * uniform(arms), period=day)
    return experiment


def unasked(rewards):
    experiment = bandits.Experiment(3, UNIT, epsilon=1e-6)
    for arm, reward in zip(np.arange(rewards) % 3, uniform(rewards).tolist(), strict=True):
        experiment.tell(arm, reward)
        assert not experiment.done


def on_items(arms, items):
    experiment = bandits.Experiment(arms, UNIT, epsilon=0, items=items)
    return experiment.run(lambda arms, items: (arms * 7 + items * items) % 5 / 4)


def change_arms(experiment):
    experiment.add_arms(1)
    experiment.retire(len(experiment.result().pulls) - 1)


def log(rows):
    return {"arm": np.arange(rows) % 5, "day": np.arange(rows) // 50, "score": uniform(rows)}


def comparisons():
    for name, places in ("m = 1", lambda n: 1), ("m = 100", lambda n: min(n - 1, 100)):
        yield (
            f"Pairwise, sorted means, {name}",
            ARMS,
            lambda n, places=places: call(
                bandits.identify,
                bandits.Gaussian(np.linspace(0, 1, n)),
                places(n),
                epsilon=0.3,
                method=bandits.Pairwise(),
                rng=0,
            ),
        )
    yield (
        "Pairwise, m = n/2",
        (4, 300, 3000),
        lambda n: call(
            bandits.identify,
            bandits.Bernoulli(uniform(n)),
            n // 2,
            epsilon=0.1,
            method=bandits.Pairwise(),
            rng=0,
        ),
    )
    yield (
        "Experiment, single rewards never asked for",
        (10, 10**4, 10**5),
        lambda n: call(unasked, n),
    )
    yield "Experiment, a set of ties, items", ROWS, lambda n: call(on_items, 3, n)
    yield "Experiment, a set of ties, arms", ARMS, lambda n: call(on_items, n, 20)
    yield "add_arms and retire", ARMS, lambda n: call(change_arms, live(n, 0))
    yield "forecast", (3, 100, 10**4), lambda n: call(live(n, 1).forecast)
    for name, settings in ("period", {"period": "day"}), ("item", {"item": "item"}):
        yield (
            f"certify, a long table by {name}",
            ROWS,
            lambda n, settings=settings: call(
                bandits.certify,
                log(n) | {"item": np.arange(n) // 5},
                UNIT,
                arm="arm",
                score="score",
                **settings,
            ),
        )


def reports():
    yield "result and repr", ARMS, lambda n: call(lambda x: repr(x.result()), live(n))
    yield "to_pandas, with a control", ARMS, lambda n: call(live(n, control=0).result().to_pandas)
    yield "plot.differences", ARMS, lambda n: picture("differences", live(n).result())
    yield (
        "plot.narrowing, periods",
        (1, 100, 10**4),
        lambda n: picture("narrowing", live(3, n).result()),
    )


TOPICS = [comparisons, reports]
