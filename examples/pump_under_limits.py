"""Run a pump for the most output, within a repair budget and a limit on the time spent broken."""

import numpy as np
from itlearn import mdp

WEAR_LEVELS, ACTIONS = 12, ["gentle", "hard", "repair"]
BROKEN = WEAR_LEVELS - 1

transitions = np.zeros((WEAR_LEVELS, 3, WEAR_LEVELS))
for wear in range(WEAR_LEVELS):
    for action, chance in enumerate([0.1, 0.5]):
        transitions[wear, action, wear] += 1 - chance
        transitions[wear, action, min(wear + 1, BROKEN)] += chance
transitions[:, 2, 0] = 1

working = np.arange(WEAR_LEVELS) < BROKEN
rewards = {
    "output": np.outer(working * np.linspace(1, 0.7, WEAR_LEVELS), [1, 2, 0]),
    "repairs": np.outer(np.linspace(5, 9, WEAR_LEVELS), [0, 0, 1]),
    "broken": np.outer(~working, [1, 1, 1]),
}
model = mdp.MDP(transitions, rewards, 0.99, initial=np.eye(WEAR_LEVELS)[0])

goal = mdp.Constrained(maximize="output", at_most={"repairs": 0.2, "broken": 0.01}, per_step=True)
best = mdp.solve(model, goal)
print(best)
for wear, choices in best.named_policy.items():
    print(f"wear {wear:2}:", ", ".join(f"{ACTIONS[a]} {p:.0%}" for a, p in choices.items()))
print(f"One more unit of repair budget buys {best.multipliers[0]:.2f} of output.")

front = mdp.pareto_front(model, objectives=["repairs", "output"], minimize="repairs")
print(f"Without the limit on breakdowns, the trade-off has {len(front)} corners.")

try:
    mdp.solve(model, mdp.Constrained(minimize="repairs", at_least={"output": 1.9}, per_step=True))
except mdp.InfeasibleError as proof:
    print(f"An output of 1.9 a step is impossible: the most is {0.01 * proof.bound:.3f}.")
