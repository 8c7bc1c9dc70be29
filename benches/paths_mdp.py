"""Times each special path of the MDP solvers switched off, on a model that it is meant for.

The slowdowns stand beside the paths in rust/core/src/mdp/paths.rs. Arguments name some paths.
"""

import sys
from functools import partial

import mdp_baselines as baselines
import mdp_models as models
import rows_horizons
import rows_mdp
import rows_mdp_limits
from itlearn import _core, mdp
from rows import Unavailable, best_times, duration


def solving(make, *, building=False, **horizon):
    def prepare():
        model = make()
        built = model.built(**horizon)
        return lambda: mdp.solve(model.built(**horizon) if building else built)

    return prepare


def controlling(make, **horizon):
    return lambda: partial(mdp.solve, rows_mdp.built(make()).replace(**horizon))


def our_side(row, *arguments):
    return lambda: row(*arguments)[0]


def without(path, call):
    _core.steer_solver([], [path])
    call()
    _core.steer_solver([], [])


GROWTH, GRID = partial(models.growth, 2000), partial(baselines.grid, 100)
WLAN, ZEROCONF = (partial(rows_horizons.protocol, name) for name in ("wlan4", "zeroconf"))
QUEUE = partial(rows_mdp_limits.service_queue, 20_000)
CASES = {
    "SharedRows": solving(GROWTH, building=True),
    "RepeatedRuns": solving(GROWTH, building=True),
    "ExactRows": lambda: partial(WLAN()[0].built, **WLAN()[1]),
    "LongRows": solving(models.job_search),
    "OptimisticSweeps": our_side(rows_horizons.sides, ZEROCONF, True),
    "WholeModel": controlling(partial(baselines.garnet, 2000), average=True),
    "ActionElimination": our_side(rows_mdp.control, "dense 1000"),
    "LocalSearch": solving(GROWTH),
    "ConsecutiveRows": solving(GROWTH),
    "Prefetching": controlling(partial(baselines.garnet, 100_000)),
    "OrderedSweeps": controlling(partial(baselines.grid, 300)),
    "OverRelaxation": controlling(GRID),
    "BlockSweeps": controlling(GRID, discount=1),
    "Screening": solving(partial(models.inventory, 400), average=True),
    "Extrapolation": solving(partial(models.stopping, 10_000)),
    "Proportional": controlling(GRID, discount=1),
    "PatchedChain": controlling(partial(baselines.garnet, 20_000, 4, 2)),
    "Richardson": our_side(rows_mdp.evaluation, "dense 1000"),
    "LongRowKrylov": solving(models.job_search),
    "SharedPlan": our_side(rows_mdp.constrained, "grid 100", 1),
    "Small": solving(models.layered, goal=200_000),
    "Dense": controlling(partial(baselines.dense, 100)),
    "Tridiagonal": our_side(rows_mdp_limits.limited_average, QUEUE, 3, True),
    "Profile": solving(partial(models.tandem, 20, fee=0.002), average=True),
    "Feedback": solving(partial(models.bus, 50_000, 0.001), average=True),
    "Krylov": solving(models.sepsis),
}

if __name__ == "__main__":
    for path in sys.argv[1:] or CASES:
        try:
            call = CASES[path]()
        except Unavailable as reason:
            print(f"{path:<20}skipped: {reason}")
            continue
        (usual, _), (slower, _) = best_times(call, partial(without, path, call))
        print(f"{path:<20}{duration(usual):>10}{slower / usual:8.1f} times without")
