"""Baselines for information: SciPy's k-d tree on every core, and its scalar minimiser."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial import cKDTree
from scipy.special import digamma


def scipy_mutual_information(x, y, given=None, k=5):
    """The same estimator as ours on data without ties. Arguments are (rows, columns)."""
    search = {"p": np.inf, "workers": -1}
    conditions = np.empty((len(x), 0)) if given is None else given
    everything = np.column_stack([x, y, conditions])
    distances, _ = cKDTree(everything).query(everything, k=[k + 1], **search)
    inside = np.nextafter(distances.ravel(), 0)

    def crowding(space):
        if space.shape[1] == 0:
            return digamma(len(space))
        counts = cKDTree(space).query_ball_point(space, inside, return_length=True, **search)
        return np.mean(digamma(counts))

    apart = sum(crowding(np.column_stack([side, conditions])) for side in (x, y))
    return digamma(k) + crowding(conditions) - apart


def scipy_inverse_conjugate(cgf, etas):
    def least(eta):
        def ratio(log):
            return (eta + cgf(np.exp(log))) / np.exp(log)

        return minimize_scalar(ratio, bounds=(-15, 6), method="bounded").fun

    return np.array([least(eta) for eta in etas])
