"""Extreme and malformed arguments get a clear error or an answer without NaN."""

import inspect

import numpy as np
import pytest
from itlearn import generalization as gen
from itlearn import info
from wild import sweep

ROWS = np.linspace(0, 1, 12) ** 2
TABLE = {"cgf": info.SampleCGF([[0, 1], [0, 3]]), "weights": [1, 2]}
SGLD = {"n": 3, "step_size": [0.1, 0.2], "noise": 1, "lipschitz": 1e3, "loss_range": (0, 1)}
STUDY = {
    "learner": lambda X, y: lambda points: np.zeros(len(points)),
    "n": 2,
    "runs": 3,
    "loss": "absolute",
    "loss_range": (0, 1),
    "clip": True,
}


def inverted(kind):
    return lambda eta=0.3, **parameters: [
        info.inverse_conjugate(kind(**parameters), eta),
        kind(**parameters)(eta),
    ]


CALLS = {
    info.mutual_information: {"x": ROWS, "y": ROWS[::-1], "given": np.round(ROWS), "k": 2},
    info.inverse_conjugate: {"cgf": np.square, "eta": [0.1, 2]},
    inverted(info.SubGaussianCGF): {"variance": 1},
    inverted(info.SubGammaCGF): {"variance": 1, "scale": [1, 2]},
    inverted(info.BoundedCGF): {"low": -1, "high": 2, "mean": 0},
    inverted(info.SampleCGF): {"values": [0, 1, 5], "weights": [1, 1, 2]},
    inverted(info.FunctionCGF): {"function": np.square, "limit": 3},
    gen.decoupling_bound: TABLE | {"information": [0.1, 0.2], "averaged": True},
    gen.mi_bound: {"cgf": info.BoundedCGF(0, 1), "information": 1, "n": 5},
    gen.imi_bound: {"cgf": np.square, "information": [0.1, 0.2]},
    gen.cmi_bound: TABLE | {"information": [0.1, 0.2], "n": 5},
    gen.cimi_bound: TABLE | {"information": [[0.1, 0.2]], "averaged": True},
    gen.icimi_bound: TABLE | {"information": [[0.1, 0.2]]},
    gen.individual_kl_bound: TABLE | {"divergences": [[0.1, 0.2]], "shared": "both"},
    gen.chaining_bound: {
        "distance": [[1, 2]],
        "information": [[1, 2]],
        "weights": [1, 2],
        "averaged": True,
    },
    gen.partition_chaining_bound: {"information": [1, 2]},
    gen.sign_information: {"separation": [1, 2]},
    gen.gaussian_mean: {"n": 2, "weights": [0.5, 0.5], "noise_variance": 1},
    gen.phase_retrieval: {"epsilon": 0.1},
    gen.finite_problem: {"law": [0.4, 0.6], "kernel": np.eye(2), "loss": [[0, 1], [1, 0]]},
    gen.sgld_bound: SGLD | {"theta": [0.1, 0.2]},
    gen.estimate_sgld: SGLD
    | {
        "gradient": lambda w, z: z,
        "sample": lambda size, rng: rng.random(size),
        "initial": 0,
        "runs": 3,
    },
    gen.estimate: STUDY | {"X": ROWS, "y": ROWS},
    gen.estimate_sampled: STUDY
    | {"sample": lambda size, rng: (rng.random(size), rng.random(size))},
}


def test_every_public_function_is_covered():
    public = {getattr(gen, name) for name in gen.__all__}
    assert set(filter(inspect.isfunction, public)) <= set(CALLS)


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_extreme_and_malformed_arguments(function):
    sweep(function, CALLS[function], spared=("parameters", "progress"), also_named=("cgf", "t is"))
