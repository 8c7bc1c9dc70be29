"""Order stock at the least cost while meeting 98% of demand, for ever and over one season."""

import numpy as np
from itlearn import mdp
from scipy import stats

CAPACITY, MEAN_DEMAND, SERVICE_LEVEL = 40, 6, 0.98
ORDER_FEE, HOLDING_COST, DISPOSAL_COST = 30, 1, 4
WEEKS = 12

# The state is the stock on hand, and the action the order, which arrives at once.
levels = np.arange(CAPACITY + 1)
stock, order = np.nonzero(levels[:, None] + levels <= CAPACITY)
on_shelf = stock + order
transitions = stats.poisson.pmf(on_shelf[:, None] - levels, MEAN_DEMAND)
transitions[:, 0] = stats.poisson.sf(on_shelf - 1, MEAN_DEMAND)
left = transitions @ levels
rewards = {
    "cost": ORDER_FEE * (order > 0) + HOLDING_COST * left,
    "lost sales": MEAN_DEMAND - (on_shelf - left),
}
service = mdp.Constrained(
    minimize="cost", at_most={"lost sales": (1 - SERVICE_LEVEL) * MEAN_DEMAND}, per_step=True
)
empty = np.eye(CAPACITY + 1)[0]

shop = mdp.MDP.from_pairs(stock, order, transitions, rewards, average=True, initial=empty)
best = mdp.solve(shop, service)
print(f"In the long run it costs {best.objective:.2f} a week, within {best.gap:.0e} of the least.")
for level, choices in best.named_policy.items():
    if any(choices):
        print(
            f"  with {level} in stock, order",
            ", ".join(f"{a} ({p:.0%})" for a, p in choices.items()),
        )
print(f"Losing one sale fewer would cost {best.multipliers[0]:.2f} more.")
print(f"A week starts with empty shelves {mdp.stationary(shop, best)[0]:.1%} of the time.")

leftovers = {"cost": DISPOSAL_COST * levels, "lost sales": 0 * levels}
season = mdp.MDP.from_pairs(
    stock, order, transitions, rewards, horizon=WEEKS, terminal=leftovers, initial=empty
)
plan = mdp.solve(season, service)
print(f"A season of {WEEKS} weeks costs {plan.objective:.2f}, with disposal at its end.")
orders = plan.policy[:, 0] @ levels
print("  the mean order for empty shelves, by week:", *orders.round().astype(int))

paths = mdp.simulate(season, plan, WEEKS, runs=10_000, rng=0)
costs = paths.named_rewards["cost"].sum(axis=1) + leftovers["cost"][paths.states[:, -1]]
print(f"  over 10,000 simulated seasons, the mean cost is {costs.mean():.1f}.")
