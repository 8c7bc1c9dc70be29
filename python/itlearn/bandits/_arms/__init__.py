"""Simulated arms. Pickles made by 0.1.0 look for the classes and their builders here."""

from itlearn.bandits._arms.base import Arms, checked_arms
from itlearn.bandits._arms.families import Bernoulli, Exponential, Gaussian, Poisson, _gaussian
from itlearn.bandits._arms.tables import Categorical, Empirical, _empirical

__all__ = [
    "Arms",
    "Bernoulli",
    "Categorical",
    "Empirical",
    "Exponential",
    "Gaussian",
    "Poisson",
    "_empirical",
    "_gaussian",
    "checked_arms",
]
