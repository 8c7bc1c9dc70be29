"""Helpers that several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import mpmath
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


def data_file(name):
    """A real data set, which is not part of the repository."""
    path = Path(os.environ.get("ITLEARN_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is absent; set ITLEARN_DATA to its folder")
    return path


def run_python(code, **environment):
    """What `code` prints in a fresh interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    run = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


def shortfall(means, selected, m):
    """How far the worst selected arm falls below the m-th best."""
    assert len(set(selected.tolist())) == len(selected) == m
    return np.sort(means)[-m] - np.asarray(means)[selected].min()


def fingerprint(result):
    """Everything in a result, in a form that compares bit for bit."""
    arrays = result.pulls, np.ma.filled(result.means, np.inf), result.lower, result.upper
    scalars = result.total_pulls, result.rounds, result.epsilon, result.status, result.method
    return result.selected.tolist(), [array.tobytes() for array in arrays], scalars


def exact_divergence(family, p, q):
    """The textbook formula, at mpmath's current precision."""
    p, q = mpmath.mpf(p), mpmath.mpf(q)

    def term(a, b):
        return 0 if a == 0 else mpmath.inf if b == 0 else a * mpmath.log(a / b)

    if p == q:
        return 0
    if family == "exponential":
        return p / q - 1 - mpmath.log(p / q) if p * q else mpmath.inf
    return term(p, q) + (term(1 - p, 1 - q) if family == "bernoulli" else q - p)
