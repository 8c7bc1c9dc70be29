"""The sweep of identification and experiments."""

import functools
import tempfile

import numpy as np
from itlearn import bandits
from sweeps import ARMS, GOAL, ROWS, SEQUENTIAL, call, picture, uniform, wide

SHAPES = {
    "sorted means": lambda n: (bandits.Gaussian(np.linspace(0, 1, n)), 2),
    "all ties": lambda n: (bandits.Bernoulli(np.full(n, 0.5)), 2),
    "m = n/2": lambda n: (bandits.Gaussian(uniform(n)), n // 2),
    "12 orders of variance": lambda n: (bandits.Gaussian(uniform(n), variances=wide(n)), 2),
    "Poisson": lambda n: (bandits.Poisson(uniform(n)), 1),
    "Categorical": lambda n: (bandits.Categorical([0, 0.5, 1], uniform(n, 3)), 2),
}


def budgets_and_callbacks():
    for shape, build in SHAPES.items():
        for kind in (bandits.OptimisticHalving, bandits.SequentialHalving):
            yield (
                f"{kind.__name__}, {shape}",
                ARMS,
                lambda n, build=build, kind=kind: call(
                    bandits.identify, *build(n), max_pulls=100 * n, method=kind(), rng=0
                ),
            )

    def simulator(n, paired):
        means, rng = uniform(n), np.random.default_rng(0)
        noise = bandits.UnknownVariance() if paired else bandits.SubGaussian(1)
        return bandits.Simulator(lambda arms, _: rng.normal(means[arms]), n, noise, paired=paired)

    for paired in (False, True):
        for goal in ({"epsilon": 0.3}, {"max_pulls": 10**6}):
            yield (
                f"Simulator, {paired=}, {next(iter(goal))}",
                SEQUENTIAL,
                lambda n, paired=paired, goal=goal: call(
                    bandits.identify, simulator(n, paired), **goal, rng=0
                ),
            )
    rule = bandits.Custom(lambda state: state.pulls * (state.upper >= state.lower.max()))
    yield (
        "Custom",
        ARMS,
        lambda n: call(bandits.identify, bandits.Gaussian(uniform(n)), **GOAL, method=rule, rng=0),
    )
    yield (
        "simulate, budgets",
        (1, 10, 100),
        lambda n: call(
            bandits.simulate,
            bandits.Gaussian([1, 0, 0]),
            [None],
            max_pulls=np.arange(n) * 100 + 10,
            runs=100,
            rng=0,
        ),
    )


def identification():
    for shape, build in SHAPES.items():
        for kind in (bandits.Ladder, bandits.WNElim, bandits.VMedElim, bandits.AdaptedMedElim):
            if kind is bandits.Ladder or shape != "Poisson":
                yield (
                    f"{kind.__name__}, {shape}",
                    ARMS,
                    lambda n, build=build, kind=kind: call(
                        bandits.identify, *build(n), **GOAL, method=kind(), rng=0
                    ),
                )
        for kind in (bandits.Racing, bandits.LUCB, bandits.UGapE):
            yield (
                f"{kind.__name__}, {shape}",
                SEQUENTIAL,
                lambda n, build=build, kind=kind: call(
                    bandits.identify, *build(n), epsilon=0.3, method=kind(), rng=0
                ),
            )
    for kind in (bandits.TopTwo, bandits.TrackAndStop):
        yield (
            f"{kind.__name__}, sorted means",
            SEQUENTIAL,
            lambda n, kind=kind: call(
                bandits.identify, SHAPES["sorted means"](n)[0], epsilon=0.3, method=kind(), rng=0
            ),
        )
    yield from budgets_and_callbacks()
    yield (
        "shortlist, m = n/4",
        ARMS,
        lambda n: call(bandits.shortlist, bandits.Gaussian(uniform(n)), n // 4, **GOAL, rng=0),
    )
    yield (
        "simulate, runs",
        (1, 100, 10**4),
        lambda n: call(
            bandits.simulate, bandits.Gaussian([1, 0, 0]), [bandits.Ladder()], **GOAL, runs=n, rng=0
        ),
    )
    yield "Gaussian, from a list", ARMS, lambda n: call(bandits.Gaussian, uniform(n).tolist())
    yield "Bernoulli, from float32", ARMS, lambda n: call(bandits.Bernoulli, np.float32(uniform(n)))
    yield (
        "Empirical, 10 samples an arm",
        (1, 10**3, 10**5),
        lambda n: call(bandits.Empirical, list(uniform(n, 10))),
    )
    yield (
        "certify, 10 rows",
        ARMS,
        lambda n: call(bandits.certify, uniform(10, n), bandits.Bounded(0, 1)),
    )
    yield (
        "certify, 3 columns",
        ARMS,
        lambda n: call(bandits.certify, uniform(n, 3), bandits.Bounded(0, 1)),
    )
    yield "Experiment, first ask and tell", ARMS, lambda n: call(first_round, n)
    yield "Experiment.open, first ask and tell", ARMS, lambda n: call(first_durable_round, n)


def first_durable_round(arms):
    with tempfile.TemporaryDirectory() as folder:
        return first_round(arms, functools.partial(bandits.Experiment.open, f"{folder}/test.db"))


def first_round(arms, start=bandits.Experiment):
    experiment = start(arms, bandits.Bounded(0, 1), **GOAL)
    tickets, _ = experiment.ask().tickets()
    experiment.tell_tickets(tickets, uniform(len(tickets)))
    return experiment.result().upper


def pictures():
    yield (
        "plot.arms",
        ARMS,
        lambda n: picture(
            "arms", bandits.identify(bandits.Gaussian(uniform(n)), epsilon=0.5, rng=0)
        ),
    )
    few = bandits.Gaussian([1, 0, 0])
    yield (
        "plot.stopping_times",
        ROWS,
        lambda n: picture(
            "stopping_times", bandits.simulate(few, [bandits.Ladder()], **GOAL, runs=n, rng=0)
        ),
    )


TOPICS = [identification, pictures]
