"""Five arms under each kind of noise, and each variant of a method of release 0.1.0."""

import numpy as np
from itlearn import bandits

MEANS = np.array([0.1, 0.3, 0.9, 0.2, 0.6])
ARMS = {
    "common": bandits.Gaussian(MEANS, variances=0.25),
    "each": bandits.Gaussian(MEANS, variances=[0.1, 0, 0.3, 0.05, 0.2]),
    "bounded": bandits.Categorical([0, 0.5, 1], np.c_[1 - MEANS, 0.2 + 0 * MEANS, MEANS]),
    "bernoulli": bandits.Bernoulli(MEANS),
    "poisson": bandits.Poisson(MEANS),
    "exponential": bandits.Exponential(MEANS),
}
METHODS = {
    "ladder": bandits.Ladder(),
    "ladder-independent": bandits.Ladder(True),
    "wnelim": bandits.WNElim(),
    "medelim": bandits.MedElim(),
    "vmedelim": bandits.VMedElim(),
    "adapted": bandits.AdaptedMedElim(),
    "racing": bandits.Racing(),
    "racing-ratio": bandits.Racing(stopping="likelihood-ratio"),
    "lucb": bandits.LUCB(),
    "lucb-variance": bandits.LUCB(bounds="variance"),
    "ugape": bandits.UGapE(growth=0.01),
    "tracking-c": bandits.TrackAndStop(tracking="C"),
    "tracking-d": bandits.TrackAndStop(),
    "toptwo": bandits.TopTwo(),
    "toptwo-heuristic": bandits.TopTwo(threshold="heuristic"),
}
