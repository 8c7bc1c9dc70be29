"""Sizes and inputs that the sweeps share."""

import numpy as np

ARMS, SEQUENTIAL, STATES, ROWS = (
    (10, 10**4, 10**6),
    (3, 100, 10**4),
    (5, 500, 50_000),
    (30, 3000, 300_000),
)
GOAL = {"epsilon": 0.1, "delta": 0.05}


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def wide(n):
    return 10 ** (-12 * uniform(n)[::-1])


def call(function, *arguments, **settings):
    return lambda: function(*arguments, **settings)


def picture(name, result):
    from itlearn import plot
    from matplotlib.figure import Figure

    draw = getattr(plot, name)
    return lambda: draw(result, ax=Figure().subplots()).figure.draw_without_rendering()
