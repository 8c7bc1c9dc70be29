"""Find the best 10 of a million noisy arms."""

import time

import numpy as np
from itlearn import bandits

rng = np.random.default_rng(0)
arms = bandits.Gaussian(rng.random(10**6), variances=10 ** rng.uniform(-1, 1, 10**6))

start = time.perf_counter()
result = bandits.identify(arms, 10, epsilon=0.1, delta=0.05, rng=rng)
seconds = time.perf_counter() - start

shortfall = np.sort(arms.means)[-10] - arms.means[result.selected].min()
print(f"arms:      {result.selected.tolist()}")
print(f"pulls:     {result.total_pulls:,} in {result.rounds} rounds")
print(f"time:      {seconds:.2f} s")
print(f"certified: {result.certified}, to within {result.epsilon:.3f} (in truth {shortfall:.3f})")
