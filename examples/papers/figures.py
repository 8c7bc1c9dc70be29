"""Redraws Figures 2.2, 2.3, 4.1 and 4.2 and Table 2.2 of Zhou (2023) into a folder."""

import sys
from pathlib import Path

import logistic_regression
import numpy as np
from itlearn import generalization, mdp, plot
from matplotlib.figure import Figure


def logistic_figures(sizes=(25, 50, 75, 100), runs=20_000):
    measured, neighbours = zip(*(logistic_regression.study(n, runs) for n in sizes), strict=True)
    bounds, terms = Figure(layout="constrained"), Figure(layout="constrained")
    series = {
        "gap": [found.gap for found in measured],
        "IMI estimate": [found.imi for found in neighbours],
        "ICIMI estimate": [found.icimi for found in neighbours],
        "loss-difference bound": [found.bounds["loss-difference"] for found in measured],
    }
    plot.bounds(series, n=sizes, ax=bounds.subplots()).set_title("Logistic regression")
    series = {
        "I(W; Z_i)": [found.information for found in neighbours],
        "I(W; R_i | pair)": [found.conditional_information for found in neighbours],
    }
    ax = plot.bounds(series, n=sizes, ax=terms.subplots())
    ax.set(title="Logistic regression", ylabel="estimated information (nats)")
    return bounds, terms


def phase_table():
    inverses = 20, 30, 40, 50, 100, 200, 400
    found = [generalization.phase_retrieval(1 / inverse) for inverse in inverses]
    rows = [["epsilon", *(f"1/{inverse}" for inverse in inverses)], ["-"] * 8]
    for name in ("deterministic_chaining", "stochastic_chaining", "true_gap"):
        rows.append([name.replace("_", " "), *(f"{getattr(one, name):.4f}" for one in found)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def constrained_runs(step_size, crpo, steps, rollouts=None):
    """Section 4.4's random model: 20 states, 10 actions, and a second return of at least 3."""
    rng = np.random.default_rng(0)
    weights = rng.random((20, 10, 20))
    model = mdp.MDP(weights / weights.sum(axis=2, keepdims=True), rng.random((2, 20, 10)), 0.8)
    criterion = mdp.Constrained(maximize=0, at_least={1: 3.0})
    shared = {"step_size": step_size, "dual_step_size": 1, "rollouts": rollouts}
    methods = {
        "ARNPG-EPD": mdp.ARNPG(steps, **shared),
        "NPG-PD": mdp.NPGPD(steps, **shared),
        "CRPO": mdp.CRPO(steps, **crpo, rollouts=rollouts),
    }
    runs = {name: mdp.solve(model, criterion, method=one, rng=0) for name, one in methods.items()}
    return runs, mdp.solve(model, criterion, tol=1e-10).objective


def panels(runs, curves):
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for ax, (name, curve) in zip(figure.subplots(2, 2).flat, curves.items(), strict=True):
        for label, run in runs.items():
            ax.plot(run.history.iterations[1:], curve(run.history)[1:], label=label, linewidth=1.2)
        ax.set(xlabel="iterations", ylabel=name)
    figure.axes[0].legend()
    return figure


def exact_figure(steps=300):
    runs, optimum = constrained_runs(1, {"step_size": 0.4, "tolerance": 0.01}, steps)
    curves = {
        "average optimality gap": lambda history: optimum - history.mixture_objective,
        "average violation (below 0: slack)": lambda history: -history.mixture_slack[:, 0],
        "size of the average gap": lambda history: abs(optimum - history.mixture_objective),
        "size of the average violation": lambda history: abs(history.mixture_slack[:, 0]),
    }
    figure = panels(runs, curves)
    for ax in figure.axes[2:]:
        ax.set(xscale="log", yscale="log")
    return figure


def sampled_figure(steps=300):
    # The sampled experiment steps by 1 in the logits, which is 1 - discount as a step size.
    runs, optimum = constrained_runs(0.2, {"step_size": 0.2, "tolerance": 0}, steps, rollouts=20)
    curves = {
        "average reward": lambda history: history.mixture_objective,
        "average violation (below 0: slack)": lambda history: -history.mixture_slack[:, 0],
        "reward of the iterate": lambda history: history.objective,
        "violation of the iterate": lambda history: -history.slack[:, 0],
    }
    figure = panels(runs, curves)
    for ax, level in zip(figure.axes, [optimum, 0] * 2, strict=True):
        ax.axhline(level, color="black", linestyle=":", linewidth=1)
    return figure


def redraw(folder, runs=20_000):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "table-2.2.md").write_text(phase_table())
    figures = *logistic_figures(runs=runs), exact_figure(), sampled_figure()
    for number, figure in zip(("2.2", "2.3", "4.1", "4.2"), figures, strict=True):
        figure.savefig(folder / f"figure-{number}.png", dpi=130)


if __name__ == "__main__":
    redraw(Path(sys.argv[1] if sys.argv[1:] else "figures"))
