"""Models with structure, under every horizon, against the fastest peer's solve.

A "solve" row starts from the built model, with no warm start. A model keeps its components once it
has found them, so that work counts only in the "build and solve" row.

Both sides get one tolerance. It is relative for Storm, and absolute for the other peers.
"""

import time
from dataclasses import dataclass
from functools import cache, partial

import mdp_models as models
import mdp_peers as peers
import numpy as np
from itlearn import mdp
from rows import Gauge, Race, best_time, best_times, duration

DISCOUNTED = {
    "growth": (partial(models.growth, 2000), "pi", 20, 4),
    "aiyagari": (partial(models.aiyagari, 1000), "mpi", 12, 2),
    "bus": (partial(models.bus, 5000, 0.01), "pi", 5, 3),
    "job search": (models.job_search, "mpi", 3, 1.5),
    "ragged": (models.ragged, "mpi", 3, 3),
}
PROTOCOLS = {
    "wlan4": ("COL=0", 'R{"time"}max', "s1=12 & s2=12"),
    "coin4": ("K=2", 'R{"steps"}max', '"finished"'),
    "zeroconf": ("N=1000,K=2,reset=false", "Pmax", "l=4 & ip=1"),
}


def agree(ours, theirs):
    return ours.converged and abs(abs(ours.objective) - abs(theirs)) <= 3e-6 * abs(theirs)


def sides(case, building):
    model, horizon, baseline, *error = case()
    built, solve = model.built(**horizon), partial(mdp.solve, atol=next(iter(error), None))
    return lambda: solve(model.built(**horizon) if building else built), baseline, agree


def absolute_error(model, **horizon):
    """What our default tolerance amounts to."""
    return 1e-6 * abs(mdp.solve(model.built(**horizon)).objective)


def discounted(make, method):
    error = absolute_error(model := make())
    solve = peers.quantecon_discounted(model, method, error)
    return model, {}, lambda: solve()[0], error


def sepsis():
    model = models.sepsis()
    return model, {"discount": 1}, peers.scipy_total(model), 1e-8


def stopping_growth():
    """How much longer ten times the states take."""
    small, large = (models.stopping(states).built() for states in (10_000, 100_000))
    (short, _), (long, best) = best_times(lambda: mdp.solve(small), lambda: mdp.solve(large))
    assert best.converged
    return long / short


def season():
    model = models.inventory(400)
    return model, {"horizon": 365}, peers.quantecon_horizon(model, 365)


def stock():
    model = models.inventory(400)
    error = absolute_error(model, average=True)
    return model, {"average": True}, partial(peers.mdpsolver_average, model, error), error


def queues():
    model = models.tandem(fee=0.002)
    return model, {"average": True}, peers.storm_solve(model, "LRA")


def layers():
    model = models.layered()
    return model, {"goal": model.states - 1}, peers.storm_solve(model, 'F "goal"')


@cache
def protocol(name):
    model, goal, baseline = peers.prism_model(name, *PROTOCOLS[name])
    # A probability counts the runs that never arrive, so those must be allowed.
    return model, {"discount": 1} if name == "zeroconf" else {"goal": goal}, baseline


@dataclass(frozen=True)
class RebuiltRace:
    """As `Race`, for a peer that must be built afresh, outside the timing, for each call.

    It runs with its threads and without them, and the faster counts.
    """

    name: str
    target: float
    prepare: object

    def run(self):
        ours, build_baseline, agree = self.prepare()
        our_time = their_time = np.inf
        for parallel in [False, True] * 3:
            baseline, our_time = build_baseline(parallel), min(our_time, best_time(ours, budget=0))
            start = time.perf_counter()
            answer = baseline()
            their_time = min(their_time, time.perf_counter() - start)
        if not agree(ours(), answer):
            raise AssertionError(f"{self.name}: the two answers disagree")
        ratio = their_time / our_time
        cells = duration(our_time), duration(their_time), f"{ratio:.1f}x", f">= {self.target:g}x"
        return cells, ratio >= self.target


def races(name, rival, case, *targets, kind=Race):
    for job, target in zip(("solve", "build and solve"), targets, strict=False):
        yield kind(f"MDP {job}, {name}: {rival}", target, partial(sides, case, job != "solve"))


def new_prices():
    """The wage rises by 1%, and both sides keep the pairs that were available before."""
    before = models.aiyagari(1000)
    assets, shock = np.linspace(1e-10, 20, 1000), before.state % 2
    cash = 1.03 * assets[before.state // 2] + 1.01 * 0.956 * np.array([0.1, 1.0])[shock]
    after = before._replace(rewards=np.log(cash - assets[before.action]))
    error = absolute_error(after)
    model, theirs = before.built(), peers.quantecon_discounted(after, "mpi", error)
    earlier, values = mdp.solve(model), peers.quantecon_discounted(before, "mpi", error)()
    return (
        lambda: mdp.solve(model.replace(rewards=after.rewards), start=earlier, atol=error),
        lambda: theirs(values)[0],
        agree,
    )


def discount_sweep(model, nines=range(2, 13)):
    """The time of a solve at each discount from 0.99 to 1 - 1e-12, all of which must converge."""
    built, times = model.built(), []
    for variant in (built.replace(discount=1 - 10.0**-count) for count in nines):
        own = []
        while len(own) < 2 or sum(own) < 0.02:
            start = time.perf_counter()
            assert mdp.solve(variant).converged
            own.append(time.perf_counter() - start)
        times.append(min(own))
    return np.array(times)


def worst_cliff(make):
    times = discount_sweep(make())
    return (times[1:] / times[:-1]).max()


SWEPT = {name: make for name, (make, *_) in DISCOUNTED.items()} | {
    "inventory": partial(models.inventory, 400),
    "admission": partial(models.admission, fee=0.002),
    "tandem": partial(models.tandem, fee=0.002),
    "machine": models.machine,
    "layered": models.layered,
    "wlan4": lambda: protocol("wlan4")[0],
}

ROWS = [
    *(
        row
        for name, (make, method, *targets) in DISCOUNTED.items()
        for row in races(name, "QuantEcon", partial(discounted, make, method), *targets)
    ),
    Race("MDP solve again, aiyagari at new prices: QuantEcon", 3, new_prices),
    *races("inventory, 365 periods", "QuantEcon", season, 40, 20),
    *races("inventory, average", "mdpsolver", stock, 50, 10, kind=RebuiltRace),
    *races("tandem, average", "Storm", queues, 3, 2),
    *races("layered, total", "Storm", layers, 8, 3),
    *races("wlan4, total", "Storm", partial(protocol, "wlan4"), 25, 4),
    *races("coin4, total", "Storm", partial(protocol, "coin4"), 8, 4),
    *races("zeroconf, probability", "Storm", partial(protocol, "zeroconf"), 2, 2),
    *races("ICU-Sepsis, total", "SciPy", sepsis, 2, 2),
    Gauge("MDP solve, stopping walk: time for ten times the states", 20, stopping_growth),
    *(
        Gauge(f"MDP discount, {name}: most slowing for one more 9", 4, partial(worst_cliff, make))
        for name, make in SWEPT.items()
    ),
]
