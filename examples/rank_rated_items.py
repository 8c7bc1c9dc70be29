"""Find the 5 best of 300 items from star ratings, stopping halfway and resuming from a file.

The raters are simulated. Each day brings 1,000 of them, a fifth of the ratings still open come in
only on a later day, and one in fifty is lost.
"""

import tempfile
from pathlib import Path

import numpy as np
from itlearn import bandits

rng = np.random.default_rng(0)
quality = {f"item {number}": rng.beta(3, 4) for number in range(300)}


def run_a_day(experiment):
    experiment.ask(size=1000)
    tickets, items = experiment.pending_tickets()
    stars = 1 + rng.binomial(4, [quality[item] for item in items])
    luck = rng.random(len(tickets))
    experiment.tell_tickets(tickets[luck < 0.78], stars[luck < 0.78])
    experiment.release(tickets[luck > 0.98])


with tempfile.TemporaryDirectory() as folder:
    experiment = bandits.Experiment(list(quality), bandits.Bounded(1, 5), 5, epsilon=0.25, rng=rng)
    for _ in range(15):
        run_a_day(experiment)
    print("halfway:", experiment.result())
    experiment.save(Path(folder) / "ratings.itlearn")

    experiment = bandits.Experiment.load(Path(folder) / "ratings.itlearn")
    while not experiment.done:
        run_a_day(experiment)

result = experiment.result()
print(f"certified: {result.certified}, after {result.total_pulls:,} ratings")
for item in result.selected:
    place = result.names.tolist().index(item)
    print(
        f"{item}: {result.means[place]:.2f} stars "
        f"({result.lower[place]:.2f} to {result.upper[place]:.2f}) "
        f"from {result.pulls[place]} ratings"
    )
