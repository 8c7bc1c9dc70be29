"""Times every public function at three sizes, on shapes unlike the scoreboard's.

It prints each time, and the time for each element at the largest size. Arguments keep only the
lines whose names contain one.
"""

import sys
import time
import warnings
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp
from itlearn import bandits, generalization, info, mdp
from rows import duration

ARMS, SEQUENTIAL, STATES, ROWS = (
    (10, 10**4, 10**6),
    (3, 100, 10**4),
    (5, 500, 50_000),
    (30, 3000, 300_000),
)
GOAL = {"epsilon": 0.1, "delta": 0.05}


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def wide(n):
    return 10 ** (-12 * uniform(n)[::-1])


def call(function, *arguments, **settings):
    return lambda: function(*arguments, **settings)


SHAPES = {
    "sorted means": lambda n: (bandits.Gaussian(np.linspace(0, 1, n)), 2),
    "all ties": lambda n: (bandits.Bernoulli(np.full(n, 0.5)), 2),
    "m = n/2": lambda n: (bandits.Gaussian(uniform(n)), n // 2),
    "12 orders of variance": lambda n: (bandits.Gaussian(uniform(n), variances=wide(n)), 2),
    "Poisson": lambda n: (bandits.Poisson(uniform(n)), 1),
    "Categorical": lambda n: (bandits.Categorical([0, 0.5, 1], uniform(n, 3)), 2),
}


def identification():
    for shape, build in SHAPES.items():
        for kind in (bandits.Ladder, bandits.WNElim, bandits.VMedElim, bandits.AdaptedMedElim):
            if kind is bandits.Ladder or shape != "Poisson":
                yield (
                    f"{kind.__name__}, {shape}",
                    ARMS,
                    lambda n, build=build, kind=kind: call(
                        bandits.identify, *build(n), **GOAL, method=kind(), rng=0
                    ),
                )
        for kind in (bandits.Racing, bandits.LUCB, bandits.UGapE):
            yield (
                f"{kind.__name__}, {shape}",
                SEQUENTIAL,
                lambda n, build=build, kind=kind: call(
                    bandits.identify, *build(n), epsilon=0.3, method=kind(), rng=0
                ),
            )
    for kind in (bandits.TopTwo, bandits.TrackAndStop):
        yield (
            f"{kind.__name__}, sorted means",
            SEQUENTIAL,
            lambda n, kind=kind: call(
                bandits.identify, SHAPES["sorted means"](n)[0], epsilon=0.3, method=kind(), rng=0
            ),
        )
    yield (
        "shortlist, m = n/4",
        ARMS,
        lambda n: call(bandits.shortlist, bandits.Gaussian(uniform(n)), n // 4, **GOAL, rng=0),
    )
    yield (
        "simulate, runs",
        (1, 100, 10**4),
        lambda n: call(
            bandits.simulate, bandits.Gaussian([1, 0, 0]), [bandits.Ladder()], **GOAL, runs=n, rng=0
        ),
    )
    yield "Gaussian, from a list", ARMS, lambda n: call(bandits.Gaussian, uniform(n).tolist())
    yield "Bernoulli, from float32", ARMS, lambda n: call(bandits.Bernoulli, np.float32(uniform(n)))
    yield (
        "Empirical, 10 samples an arm",
        (1, 10**3, 10**5),
        lambda n: call(bandits.Empirical, list(uniform(n, 10))),
    )
    yield (
        "certify, 10 rows",
        ARMS,
        lambda n: call(bandits.certify, uniform(10, n), bandits.Bounded(0, 1)),
    )
    yield (
        "certify, 3 columns",
        ARMS,
        lambda n: call(bandits.certify, uniform(n, 3), bandits.Bounded(0, 1)),
    )
    yield "Experiment, first ask and tell", ARMS, lambda n: call(first_round, n)


def first_round(arms):
    experiment = bandits.Experiment(arms, bandits.Bounded(0, 1), **GOAL)
    tickets, _ = experiment.ask().tickets()
    experiment.tell_tickets(tickets, uniform(len(tickets)))
    return experiment.result().upper


def limits():
    for shape in ("sorted means", "12 orders of variance", "Poisson", "all ties"):
        yield (
            f"optimal_allocation, {shape}",
            ARMS,
            lambda n, shape=shape: call(
                bandits.optimal_allocation, SHAPES[shape](n)[0], epsilon=0.1
            ),
        )
    for function in (bandits.instance_lower_bound, bandits.arm_by_arm_lower_bound):
        yield (
            f"{function.__name__}, m = n/2",
            ARMS,
            lambda n, function=function: call(function, *SHAPES["m = n/2"](n), delta=0.05),
        )
    for function in (bandits.worst_case_complexity, bandits.worst_case_lower_bound):
        yield (
            f"{function.__name__}, 12 orders, m = n/3",
            ARMS,
            lambda n, function=function: call(function, wide(n), n // 3, **GOAL),
        )
    yield (
        "dual_value, m = 2",
        (5, 100, 2000),
        lambda n: call(
            bandits.dual_value, np.ones(n), 2, bandits.product_assignment(np.ones(n), 2), delta=0.05
        ),
    )
    yield (
        "dual_optimum, 12 orders, m = n/3",
        ARMS,
        lambda n: call(bandits.dual_optimum, wide(n), n // 3, delta=0.05),
    )
    yield (
        "uniform_assignment, m = 4",
        ARMS,
        lambda n: call(bandits.uniform_assignment, np.ones(n), 4),
    )
    yield (
        "SequentialTest.simulate",
        ARMS,
        lambda n: call(bandits.SequentialTest(0.1).simulate, 0.15, runs=n, rng=0),
    )


def information():
    for function in (
        info.kl_bernoulli,
        info.kl_poisson,
        info.kl_exponential,
        info.kl_gaussian,
        info.kl_lower_bound,
        info.kl_upper_bound,
        info.change_of_measure_bound,
    ):
        yield (
            f"{function.__name__}, float32",
            ARMS,
            lambda n, function=function: call(function, np.float32(uniform(n)), 0.3),
        )
    yield "entropy", ARMS, lambda n: call(info.entropy, wide(n))
    yield "kl_interval", ARMS, lambda n: call(info.kl_interval, uniform(n), 100)
    for function in (info.chernoff_bound, info.deviation_lower_bound):
        yield (
            function.__name__,
            ARMS,
            lambda n, function=function: call(function, 0.3, uniform(n), 100),
        )
    for cgf in (info.SubGammaCGF(1, 1), info.BoundedCGF(0, 1, 0.2), info.SampleCGF(uniform(20))):
        yield (
            f"inverse_conjugate, {type(cgf).__name__}",
            ROWS,
            lambda n, cgf=cgf: call(info.inverse_conjugate, cgf, uniform(n)),
        )
    columns = {
        "sorted": lambda n: (np.arange(n) / 7, np.sqrt(np.arange(n) / 7) + uniform(n)),
        "labels": lambda n: (np.array(["a", "b", "c"])[np.arange(n) % 3], uniform(n)),
        "lists": lambda n: uniform(2, n).tolist(),
        "3 + 3 columns": lambda n: uniform(2, n, 3),
    }
    for shape, build in columns.items():
        yield (
            f"mutual_information, {shape}",
            ROWS,
            lambda n, build=build: call(info.mutual_information, *build(n)),
        )


def bounds():
    cgf = info.BoundedCGF(0, 1)
    informations = {
        generalization.decoupling_bound: lambda n: [uniform(n)],
        generalization.mi_bound: lambda n: [1.0, n],
        generalization.cmi_bound: lambda n: [uniform(n), 10],
        generalization.imi_bound: lambda n: [uniform(n)],
        generalization.cimi_bound: lambda n: [uniform(n, 2)],
        generalization.icimi_bound: lambda n: [uniform(n, 2)],
        generalization.individual_kl_bound: lambda n: [uniform(n, 2)],
    }
    for bound, build in informations.items():
        yield bound.__name__, ROWS, lambda n, bound=bound, build=build: call(bound, cgf, *build(n))
    yield (
        "partition_chaining_bound",
        (3, 30, 300),
        lambda n: call(generalization.partition_chaining_bound, np.arange(n)),
    )
    yield (
        "chaining_bound",
        (3, 30, 300),
        lambda n: call(generalization.chaining_bound, 0.5 ** np.arange(n), np.arange(n)),
    )
    yield "sign_information", ROWS, lambda n: call(generalization.sign_information, uniform(n))
    yield "gaussian_mean.icimi", ARMS, lambda n: lambda: generalization.gaussian_mean(n).icimi
    yield (
        "phase_retrieval, best ratio",
        ARMS,
        lambda n: call(generalization.phase_retrieval, 1 / n, ratio=None),
    )
    yield (
        "sgld_bound, steps",
        ARMS,
        lambda n: call(
            generalization.sgld_bound, 10, 0.1, 0.3, lipschitz=1, steps=n, loss_range=(0, 1)
        ),
    )
    learner = lambda X, y: lambda points: points[:, 0] > 0.5  # noqa: E731
    yield (
        "estimate, 20 runs of a free learner",
        ROWS,
        lambda n: call(
            generalization.estimate, learner, uniform(n, 2), uniform(n) > 0.5, runs=20, rng=0
        ),
    )
    sample = lambda size, rng: (rng.random((size, 2)), rng.random(size) > 0.5)  # noqa: E731
    yield (
        "estimate_sampled, the same",
        ROWS,
        lambda n: call(generalization.estimate_sampled, learner, sample, n=n, runs=20, rng=0),
    )


def arrays(states, actions, discount=0.95):
    rng, pairs = np.random.default_rng(0), states * actions
    entries = rng.dirichlet(np.ones(3), pairs).ravel(), rng.integers(states, size=3 * pairs)
    transitions = sp.csr_array((*entries, 3 * np.arange(pairs + 1)), shape=(pairs, states))
    return transitions, rng.random((2, states, actions)), discount


def control():
    limit = mdp.Constrained(maximize=0, at_least={1: 0.5}, per_step=True)
    for actions, sizes in (2, STATES), (1000, (2, 50, 1000)):
        jobs = {
            "evaluate": lambda model, policy: mdp.evaluate(model, policy).occupancy,
            "npg_step": lambda model, policy: mdp.npg_step(model, policy, [1, 1], step_size=1),
            "solve, Weighted": lambda model, _: mdp.solve(model, mdp.Weighted([1, 1])),
            "solve, MaxMin": lambda model, _: mdp.solve(model, mdp.MaxMin()),
            "solve, ProportionalFair": lambda model, _: mdp.solve(model, mdp.ProportionalFair()),
            "solve, Constrained": lambda model, _: mdp.solve(model, limit),
            "ARNPG(20)": lambda model, _: mdp.solve(model, limit, method=mdp.ARNPG(20)),
            "guarantee": lambda model, _: mdp.guarantee(model, limit, 100),
            "pareto_front, tol 1e-3": lambda model, _: mdp.pareto_front(model, tol=1e-3),
        }
        yield (
            f"MDP, {actions} actions",
            sizes,
            lambda n, actions=actions: call(mdp.MDP, *arrays(n, actions)),
        )
        for name, job in jobs.items():
            yield (
                f"{name}, {actions} actions",
                sizes,
                lambda n, job=job, actions=actions: call(
                    job, mdp.MDP(*arrays(n, actions)), np.full((n, actions), 1 / actions)
                ),
            )
    yield (
        "MDP, dense float32",
        (5, 100, 2000),
        lambda n: call(mdp.MDP, np.full((n, 2, n), 1 / n, np.float32), uniform(n, 2), 0.9),
    )
    yield (
        "solve, discount 0.99999",
        STATES,
        lambda n: call(mdp.solve, mdp.MDP(*arrays(n, 2, 0.99999)), mdp.Weighted([1, 0])),
    )


def table(states):
    matrix = arrays(states, 2)[0].tocoo()
    names = np.array([f"state {state}" for state in range(states)])
    return {
        "state": names[matrix.row // 2],
        "action": matrix.row % 2,
        "next_state": names[matrix.col],
        "probability": matrix.data,
        "reward": uniform(matrix.nnz),
    }


def by_action(states):
    transitions, rewards, discount = arrays(states, 2)
    return [transitions[::2], transitions[1::2]], rewards[0], discount


def picture(name, result):
    from itlearn import plot
    from matplotlib.figure import Figure

    draw = getattr(plot, name)
    return lambda: draw(result, ax=Figure().subplots()).figure.draw_without_rendering()


def pictures():
    few, model = bandits.Gaussian([1, 0, 0]), lambda states: mdp.MDP(*arrays(states, 2))
    results = {
        "arms": (
            ARMS,
            lambda n: bandits.identify(bandits.Gaussian(uniform(n)), epsilon=0.5, rng=0),
        ),
        "stopping_times": (
            ROWS,
            lambda n: bandits.simulate(few, [bandits.Ladder()], **GOAL, runs=n, rng=0),
        ),
        "convergence": (ROWS, lambda n: mdp.solve(model(5), mdp.MaxMin(), method=mdp.ARNPG(n))),
        "pareto_front": ((5, 100, 2000), lambda n: mdp.pareto_front(model(n))),
        "bounds": ((3, 30, 300), lambda n: [*map(generalization.gaussian_mean, range(2, n + 2))]),
    }
    for name, (sizes, build) in results.items():
        yield f"plot.{name}", sizes, lambda n, name=name, build=build: picture(name, build(n))


def lake(side):
    import gymnasium

    return gymnasium.make(
        "FrozenLake-v1", desc=["S" + "F" * (side - 1)] * (side - 1) + ["G" * side]
    )


def training(horizon):
    from itlearn import deep

    return call(deep.train, "CartPole-v1", method=mdp.ARNPG(2), horizon=horizon, rng=0)


def others():
    yield "MDP.from_table, text labels", STATES, lambda n: call(mdp.MDP.from_table, table(n), 0.9)
    yield "MDP.from_toolbox, sparse", STATES, lambda n: call(mdp.MDP.from_toolbox, *by_action(n))
    yield (
        "finite_problem, by n",
        (1, 3, 6),
        lambda n: call(
            generalization.finite_problem,
            [0.3, 0.7],
            lambda data: [np.mean(data), 1 - np.mean(data)],
            np.eye(2),
            n=n,
        ),
    )
    descent = {"n": 20, "step_size": 0.1, "noise": 1, "steps": 50, "loss_range": (0, 1)}
    yield (
        "estimate_sgld, runs",
        (2, 200, 20_000),
        lambda n: call(
            generalization.estimate_sgld,
            np.subtract,
            lambda size, rng: rng.random(size),
            0.0,
            **descent,
            runs=n,
            vectorized=True,
        ),
    )
    yield (
        "MDP.from_gymnasium, by side",
        (2, 20, 200),
        lambda n: call(mdp.MDP.from_gymnasium, lake(n), 0.9),
    )
    if find_spec("torch"):
        yield "deep.train, two updates, by horizon", (10, 300, 10_000), training


def least_time(job):
    """Of up to three runs, or of one that is long."""
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main(filters):
    warnings.simplefilter("ignore")
    for topic in (identification, limits, information, bounds, control, pictures, others):
        for name, sizes, prepare in topic():
            if not filters or any(word in f"{topic.__name__}: {name}" for word in filters):
                times = [least_time(prepare(size)) for size in sizes]
                cells = "".join(
                    f"{size:>9,}:{duration(seconds):>9}"
                    for size, seconds in zip(sizes, times, strict=True)
                )
                print(f"{name:<46}{cells}{times[-1] / sizes[-1] * 1e9:>12,.0f} ns", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
