"""The sweep of divergences and mutual information."""

import numpy as np
from itlearn import info
from sweeps import ARMS, ROWS, call, uniform, wide


def information():
    for function in (
        info.kl_bernoulli,
        info.kl_poisson,
        info.kl_exponential,
        info.kl_gaussian,
        info.kl_lower_bound,
        info.kl_upper_bound,
        info.change_of_measure_bound,
    ):
        yield (
            f"{function.__name__}, float32",
            ARMS,
            lambda n, function=function: call(function, np.float32(uniform(n)), 0.3),
        )
    yield "entropy", ARMS, lambda n: call(info.entropy, wide(n))
    yield "kl_interval", ARMS, lambda n: call(info.kl_interval, uniform(n), 100)
    for function in (info.chernoff_bound, info.deviation_lower_bound):
        yield (
            function.__name__,
            ARMS,
            lambda n, function=function: call(function, 0.3, uniform(n), 100),
        )
    for cgf in (info.SubGammaCGF(1, 1), info.BoundedCGF(0, 1, 0.2), info.SampleCGF(uniform(20))):
        yield (
            f"inverse_conjugate, {type(cgf).__name__}",
            ROWS,
            lambda n, cgf=cgf: call(info.inverse_conjugate, cgf, uniform(n)),
        )
    columns = {
        "sorted": lambda n: (np.arange(n) / 7, np.sqrt(np.arange(n) / 7) + uniform(n)),
        "labels": lambda n: (np.array(["a", "b", "c"])[np.arange(n) % 3], uniform(n)),
        "5 rows a label": lambda n: ((np.arange(n) // 5).astype(str), uniform(n)),
        "lists": lambda n: uniform(2, n).tolist(),
        "3 + 3 columns": lambda n: uniform(2, n, 3),
    }
    for shape, build in columns.items():
        yield (
            f"mutual_information, {shape}",
            ROWS,
            lambda n, build=build: call(info.mutual_information, *build(n)),
        )
    tables = {
        "20 columns, classes": lambda n: (uniform(n, 20), np.arange(n) % 3),
        "20 rounded columns, numbers": lambda n: (uniform(n, 20).round(2), np.sin(np.arange(n))),
        "20 columns of 0 and 1": lambda n: (uniform(n, 20) < 0.5, np.arange(n) % 2),
    }
    for shape, build in tables.items():
        yield (
            f"column_information, {shape}",
            ROWS,
            lambda n, build=build: call(info.column_information, *build(n)),
        )
    yield (
        "column_information, 100 rows, by columns",
        (1, 100, 10_000),
        lambda n: call(info.column_information, uniform(100, n), np.arange(100) % 2),
    )


TOPICS = [information]
