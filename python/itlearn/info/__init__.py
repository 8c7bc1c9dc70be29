"""Divergences, deviation bounds and mutual information. Information is in nats."""

from itlearn.info._deviations import (
    change_of_measure_bound,
    chernoff_bound,
    deviation_lower_bound,
    kl_interval,
    kl_lower_bound,
    kl_upper_bound,
)
from itlearn.info._divergences import (
    entropy,
    kl_bernoulli,
    kl_exponential,
    kl_gaussian,
    kl_poisson,
)

__all__ = [
    "change_of_measure_bound",
    "chernoff_bound",
    "deviation_lower_bound",
    "entropy",
    "kl_bernoulli",
    "kl_exponential",
    "kl_gaussian",
    "kl_interval",
    "kl_lower_bound",
    "kl_poisson",
    "kl_upper_bound",
]
