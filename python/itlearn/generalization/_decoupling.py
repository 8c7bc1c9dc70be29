"""The decoupling lemma, and the bounds that follow from it.

Numbers refer to Chapter 2 of Ruida Zhou, *Information-Theoretic Measures in Selected Learning
Problems* (2023).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from itlearn._inputs import as_flag, as_integer
from itlearn._inputs import checks as check
from itlearn.info._cgf import CGF
from itlearn.info._conjugate import least_ratio
from itlearn.info._user_cgf import CGFLike, as_cgf

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from itlearn._inputs import Floats

_CONDITIONS, _INDICES = (-1,), (-2,)


def decoupling_bound(
    cgf: CGFLike,
    information: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    averaged: bool = False,
) -> float:
    """Bound E f(X, Y) minus its value when X and Y are independent given U (Lemma 1).

    Parameters
    ----------
    cgf
        Of the decoupled f given U = u: one function, or a batch with one for each u.
    information
        I(X; Y | U = u) for each u, or one number.
    weights
        The probability of each u; equal by default, as for draws of U.
    averaged
        False gives the sample-conditioned form, the mean over u of each inverse conjugate. True
        gives the weaker form that inverts the mean function at the mean information.
    """
    table = check.not_negative("information", information, ndim=(0, 1), infinite=True)
    return mean_inverse(as_cgf(cgf), table, weights, _sharing(averaged), ndim=1)


def mi_bound(cgf: CGFLike, information: float, n: int) -> float:
    """Bound the gap by I(W; all `n` training samples), as in Theorem 1.

    `cgf` must bound the function of minus the loss on one sample, for every hypothesis. For a
    loss in [0, 1], ``BoundedCGF(0, 1)`` gives sqrt(information / 2n).
    """
    total = check.not_negative("information", information, ndim=0, infinite=True)
    return mean_inverse(as_cgf(cgf), total / as_integer("n", n, least=1), None, (), ndim=0)


def imi_bound(cgf: CGFLike, information: ArrayLike) -> float:
    """Bound the gap by I(W; Z_i), given for each index or as one number (Theorem 2).

    `cgf` is that of minus the loss, or of the population loss minus the loss, when W and Z_i are
    independent; the latter gives the second bound of Corollary 5. For a loss in [0, 1],
    ``BoundedCGF(0, 1)`` gives the mean of sqrt(information / 2).
    """
    return decoupling_bound(cgf, information)


def cmi_bound(
    cgf: CGFLike,
    information: ArrayLike,
    n: int,
    *,
    weights: ArrayLike | None = None,
    averaged: bool = False,
) -> float:
    """Bound the gap by I(W; the `n` selectors | the supersample), as in Theorem 3 and (2.37).

    `cgf` must bound, for every hypothesis, the function of one pair's loss difference times a
    random sign. ``SubGaussianCGF(E Delta^2)`` gives Theorem 3, and for a loss in [0, 1],
    ``BoundedCGF(-1, 1)`` gives sqrt(2 information / n). The conditions are supersamples; the
    other arguments are as in :func:`decoupling_bound`.
    """
    table = check.not_negative("information", information, ndim=(0, 1), infinite=True)
    each = table / as_integer("n", n, least=1)
    return mean_inverse(as_cgf(cgf), each, weights, _sharing(averaged), ndim=1)


def icimi_bound(
    cgf: CGFLike,
    information: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    averaged: bool = False,
) -> float:
    """Bound the gap by I(W; R_i | the i-th pair): (2.29), or (2.30) if `averaged`.

    Parameters
    ----------
    cgf
        Of the pair's loss difference times a random sign: one function, or a batch in the shape
        of `information`. For a loss in [0, 1], ``BoundedCGF(-1, 1)`` gives Corollary 1.
    information
        One number, one for each index, or a table (indices, conditions) with a column for each
        value of the pair.
    weights
        The probability of each column; equal by default.
    """
    return mean_inverse(
        as_cgf(cgf), _by_index("information", information), weights, _sharing(averaged)
    )


def cimi_bound(
    cgf: CGFLike,
    information: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    averaged: bool = False,
) -> float:
    """Bound the gap by I(W; R_i | the whole supersample), as in Theorem 4 and (2.38).

    The arguments are those of :func:`icimi_bound`, with whole supersamples as the conditions.
    """
    return icimi_bound(cgf, information, weights=weights, averaged=averaged)


def individual_kl_bound(
    cgf: CGFLike,
    divergences: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    shared: Literal["samples", "indices", "both"] | None = None,
) -> float:
    """Bound the gap by how far each sample moves W from a reference law Q_i (Theorem 9).

    Parameters
    ----------
    cgf
        Of the population loss minus the loss on z, for W drawn from Q_i: one function, or a batch
        in the shape of `divergences`.
    divergences
        KL(W given Z_i = z, Q_i), as a table (indices, samples), or one for each index.
    weights
        The probability of each column; equal by default.
    shared
        What shares one t in the infimum. None is Theorem 9 itself. ``"samples"`` is the first
        bound of Corollary 3, and of Corollary 5 when Q_i is the law of W. ``"indices"`` is the
        first of Corollary 4, for which each column is a training set. ``"both"`` is the second
        of Corollaries 3 and 4, and (2.98).
    """
    axes = {None: (), "samples": _CONDITIONS, "indices": _INDICES, "both": _INDICES + _CONDITIONS}
    check.one_of("shared", shared, *axes)
    return mean_inverse(as_cgf(cgf), _by_index("divergences", divergences), weights, axes[shared])


def _sharing(averaged: bool) -> tuple[int, ...]:
    return _CONDITIONS if as_flag("averaged", averaged) else ()


def _by_index(name: str, value: ArrayLike) -> Floats:
    return check.not_negative(name, value, ndim=(0, 1, 2), infinite=True)


def mean_inverse(
    cgf: CGF, eta: Floats, weights: ArrayLike | None, shared: tuple[int, ...], *, ndim: int = 2
) -> float:
    """The mean of the inverse conjugates over a table (indices, conditions).

    Along the `shared` axes, functions and information are averaged before the inversion. With
    `ndim` 2 a vector runs over indices, and otherwise over conditions.
    """
    shape = check.common_shape(information=eta.shape, cgf=cgf.shape)
    if len(shape) > ndim:
        raise ValueError(
            f"cgf is a batch of shape {cgf.shape}; give one in the information's shape"
        )
    if 0 in shape:
        raise ValueError("information is empty; give at least one value")
    table = (*shape, 1) if ndim == 2 and len(shape) == 1 else (1, 1, *shape)[-2:]
    chances = check.shares("weights", np.ones(table[1]) if weights is None else weights, ndim=1)
    if len(chances) != table[1]:
        raise ValueError(
            f"weights has {len(chances)} entries; give one for each of {table[1]} conditions"
        )

    def mean(values: Floats, axes: tuple[int, ...]) -> Floats:
        if -1 in axes:
            values = (np.where(chances > 0, values, 0.0) * chances).sum(axis=-1, keepdims=True)
        return values.mean(axis=-2, keepdims=True) if -2 in axes else values

    def laid_out(values: Floats) -> Floats:
        return np.broadcast_to(values, shape).reshape(table)

    def mean_psi(t: Floats) -> Floats:
        return mean(laid_out(cgf._psi(np.broadcast_to(t, table).reshape(shape))), shared)

    with np.errstate(all="ignore"):
        information = mean(laid_out(eta), shared)
        if not shared:
            bounds = laid_out(cgf._invert(eta))
        elif not cgf.shape:
            bounds = cgf._invert(information)
        else:
            least = least_ratio(mean_psi, np.nan_to_num(information), precision=1e-10)
            bounds = np.minimum(least, mean(laid_out(cgf._top()), shared))
            bounds = np.where(information > 0, bounds, 0.0)
        # With infinite information the coupled law may lie where the decoupled one has no mass.
        bounds = np.where(information < np.inf, bounds, mean(laid_out(cgf._ceiling), shared))
        rest = tuple(axis for axis in (-2, -1) if axis not in shared)
        return float(mean(bounds, rest).item())
