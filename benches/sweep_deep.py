"""The sweep of neural training, if PyTorch is installed."""

from importlib.util import find_spec

from itlearn import mdp
from sweeps import call


def training(horizon):
    from itlearn import deep

    return call(deep.train, "CartPole-v1", method=mdp.ARNPG(2), horizon=horizon, rng=0)


def neural():
    if find_spec("torch"):
        yield "deep.train, two updates, by horizon", (10, 300, 10_000), training


TOPICS = [neural]
