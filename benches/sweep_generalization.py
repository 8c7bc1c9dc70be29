"""The sweep of generalization bounds and estimates."""

import numpy as np
from itlearn import generalization, info
from sweeps import ARMS, ROWS, call, picture, uniform


def bounds():
    cgf = info.BoundedCGF(0, 1)
    informations = {
        generalization.decoupling_bound: lambda n: [uniform(n)],
        generalization.mi_bound: lambda n: [1.0, n],
        generalization.cmi_bound: lambda n: [uniform(n), 10],
        generalization.imi_bound: lambda n: [uniform(n)],
        generalization.cimi_bound: lambda n: [uniform(n, 2)],
        generalization.icimi_bound: lambda n: [uniform(n, 2)],
        generalization.individual_kl_bound: lambda n: [uniform(n, 2)],
    }
    for bound, build in informations.items():
        yield bound.__name__, ROWS, lambda n, bound=bound, build=build: call(bound, cgf, *build(n))
    yield (
        "partition_chaining_bound",
        (3, 30, 300),
        lambda n: call(generalization.partition_chaining_bound, np.arange(n)),
    )
    yield (
        "chaining_bound",
        (3, 30, 300),
        lambda n: call(generalization.chaining_bound, 0.5 ** np.arange(n), np.arange(n)),
    )
    yield "sign_information", ROWS, lambda n: call(generalization.sign_information, uniform(n))
    yield "gaussian_mean.icimi", ARMS, lambda n: lambda: generalization.gaussian_mean(n).icimi
    yield (
        "phase_retrieval, best ratio",
        ARMS,
        lambda n: call(generalization.phase_retrieval, 1 / n, ratio=None),
    )
    yield (
        "sgld_bound, steps",
        ARMS,
        lambda n: call(
            generalization.sgld_bound, 10, 0.1, 0.3, lipschitz=1, steps=n, loss_range=(0, 1)
        ),
    )
    learner = lambda X, y: lambda points: points[:, 0] > 0.5  # noqa: E731
    yield (
        "estimate, 20 runs of a free learner",
        ROWS,
        lambda n: call(
            generalization.estimate, learner, uniform(n, 2), uniform(n) > 0.5, runs=20, rng=0
        ),
    )
    yield (
        "estimate, the same with every row four times",
        ROWS,
        lambda n: call(
            generalization.estimate,
            learner,
            np.tile(uniform(n // 4 + 2, 2), (4, 1)),
            np.tile(uniform(n // 4 + 2) > 0.5, 4),
            runs=20,
            rng=0,
        ),
    )
    sample = lambda size, rng: (rng.random((size, 2)), rng.random(size) > 0.5)  # noqa: E731
    yield (
        "estimate_sampled, 20 runs of a free learner",
        ROWS,
        lambda n: call(generalization.estimate_sampled, learner, sample, n=n, runs=20, rng=0),
    )
    yield (
        "finite_problem, by n",
        (1, 3, 6),
        lambda n: call(
            generalization.finite_problem,
            [0.3, 0.7],
            lambda data: [np.mean(data), 1 - np.mean(data)],
            np.eye(2),
            n=n,
        ),
    )
    descent = {"n": 20, "step_size": 0.1, "noise": 1, "steps": 50, "loss_range": (0, 1)}
    yield (
        "estimate_sgld, runs",
        (2, 200, 20_000),
        lambda n: call(
            generalization.estimate_sgld,
            np.subtract,
            lambda size, rng: rng.random(size),
            0.0,
            **descent,
            runs=n,
            vectorized=True,
        ),
    )
    yield (
        "plot.bounds",
        (3, 30, 300),
        lambda n: picture("bounds", [*map(generalization.gaussian_mean, range(2, n + 2))]),
    )


TOPICS = [bounds]
