"""Pick the best m of many noisy options, with a guarantee.

An answer is *correct* when each of its m arms has a mean of at least the m-th largest mean minus
epsilon. By default every method here is correct with probability at least 1 - delta.
"""

from itlearn.bandits import _limits
from itlearn.bandits._arms import (
    Arms,
    Bernoulli,
    Categorical,
    Empirical,
    Exponential,
    Gaussian,
    Poisson,
)
from itlearn.bandits._certify import certify
from itlearn.bandits._experiment import Batch, Experiment
from itlearn.bandits._identify import identify, shortlist
from itlearn.bandits._limits import *  # noqa: F403
from itlearn.bandits._methods import AdaptedMedElim, Ladder, MedElim, Method, VMedElim, WNElim
from itlearn.bandits._noise import (
    BernoulliNoise,
    Bounded,
    ExponentialNoise,
    Noise,
    PoissonNoise,
    SubGaussian,
)
from itlearn.bandits._result import Identification, UncertifiedWarning
from itlearn.bandits._sequential import LUCB, Racing, SequentialMethod, TopTwo, TrackAndStop, UGapE
from itlearn.bandits._simulate import simulate
from itlearn.bandits._study import MethodSummary, Study, Summary

__all__ = [
    "LUCB",
    "AdaptedMedElim",
    "Arms",
    "Batch",
    "Bernoulli",
    "BernoulliNoise",
    "Bounded",
    "Categorical",
    "Empirical",
    "Experiment",
    "Exponential",
    "ExponentialNoise",
    "Gaussian",
    "Identification",
    "Ladder",
    "MedElim",
    "Method",
    "MethodSummary",
    "Noise",
    "Poisson",
    "PoissonNoise",
    "Racing",
    "SequentialMethod",
    "Study",
    "SubGaussian",
    "Summary",
    "TopTwo",
    "TrackAndStop",
    "UGapE",
    "UncertifiedWarning",
    "VMedElim",
    "WNElim",
    "certify",
    "identify",
    "shortlist",
    "simulate",
]
__all__ += _limits.__all__
