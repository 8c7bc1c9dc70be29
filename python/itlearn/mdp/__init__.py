"""Constrained and multi-objective Markov decision processes."""

from itlearn.mdp._criteria import (
    Concave,
    Constrained,
    Criterion,
    MaxMin,
    Minimize,
    ProportionalFair,
    Saddle,
    Weighted,
)
from itlearn.mdp._methods import ARNPG, CRPO, NPGPD, ColumnGeneration, GradientMethod, Method
from itlearn.mdp._rule import WeightRule

__all__ = [
    "ARNPG",
    "CRPO",
    "NPGPD",
    "ColumnGeneration",
    "Concave",
    "Constrained",
    "Criterion",
    "GradientMethod",
    "MaxMin",
    "Method",
    "Minimize",
    "ProportionalFair",
    "Saddle",
    "WeightRule",
    "Weighted",
]
