from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "Arms",
    "Evidence",
    "Experiment",
    "Goal",
    "Model",
    "Noise",
    "Planner",
    "Rule",
    "certify",
    "dual_optimum",
    "dual_value",
    "elementwise",
    "floats_of_list",
    "get_num_threads",
    "identify",
    "indices_of",
    "initial_law",
    "instance_time",
    "neighbour_information",
    "optimal_allocation",
    "read_threshold_test",
    "regularised_steps",
    "require_room",
    "set_num_threads",
    "set_simd_level",
    "shuffled_tickets",
    "simd_level",
    "simd_levels",
    "simulate",
    "simulate_threshold_test",
    "train",
    "variance_groups",
    "version",
    "worst_case",
]

def version() -> str: ...
def get_num_threads() -> int: ...
def set_num_threads(threads: int) -> None: ...
def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def set_simd_level(level: str) -> None: ...
def require_room(size: int, job: str) -> None: ...

_Floats: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.int64]
_Reporter: TypeAlias = Callable[[int, int | None], object] | None
# m, epsilon, delta, minimize, max_pulls, and whether to spend them all
_Goal: TypeAlias = tuple[int, float, float, bool, int | None, bool]
_Fields: TypeAlias = dict[str, Any]
# The name of a method's class, and its settings.
_Method: TypeAlias = tuple[str, _Fields]
# An arm with its variance and the most allowed, or a selected arm and a better one.
_Refutation: TypeAlias = tuple[int, float, float] | tuple[int, int]
# held answers, open tickets, missing arms, a skewed arm
_Backlog: TypeAlias = tuple[int, int, list[int], int | None]
# The periods' labels, and each row's place among them unless there is only one.
_Periods: TypeAlias = tuple[list[str], _Integers] | None
# selected, epsilon, ending, total pulls, rounds, evidence, refutation
_Outcome: TypeAlias = tuple[
    _Integers,
    float,
    Literal["proved", "heuristic", "cap", "unfinished"],
    int,
    int,
    Evidence,
    _Refutation | None,
]

@final
class Noise:
    def __new__(cls, fields: _Fields) -> Self: ...
    @staticmethod
    def per_arm_variances(variances: _Floats) -> Noise: ...
    def check_reward(self, name: str, reward: float) -> None: ...
    def variances(self) -> _Floats: ...

@final
class Arms:
    @staticmethod
    def of_family(means: _Floats, noise: Noise) -> Arms: ...
    @staticmethod
    def categorical(values: _Floats, weights: _Floats) -> Arms: ...
    @staticmethod
    def empirical(samples: _Floats, lengths: NDArray[np.uintp], noise: Noise | None) -> Arms: ...
    def means(self) -> _Floats: ...
    def samples(self) -> _Floats: ...
    def reward_range(self) -> tuple[float, float]: ...
    def pull(self, indices: _Integers, key: int, out: _Floats, reporter: _Reporter) -> None: ...
    def sample_means(
        self, counts: _Integers, key: int, out: _Floats, reporter: _Reporter
    ) -> None: ...

@final
class Evidence:
    def __new__(cls, saved: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def tally(self) -> tuple[_Integers, _Floats]: ...
    def mean_ends(self, upper: bool) -> _Floats: ...
    def compare(
        self, first: _Integers, second: _Integers, with_control_means: bool
    ) -> list[_Floats] | None: ...

@final
class Experiment:
    def __new__(
        cls, arms: int, noise: Noise, goal: _Goal, design: _Fields, method: _Method
    ) -> Self: ...
    @staticmethod
    def from_bytes(data: bytes) -> tuple[Experiment, _Fields]: ...
    def to_bytes(self, notes: _Fields) -> bytes: ...
    def settings(self) -> tuple[_Fields, _Method]: ...
    def ask(
        self, pulls: int, exactly: bool, key: int
    ) -> tuple[int, _Integers, _Integers, _Integers | None]: ...
    def tell(self, arms: _Integers, rewards: _Floats, periods: _Periods) -> None: ...
    def tell_sums(
        self,
        arms: _Integers,
        counts: _Integers,
        sums: _Floats,
        squares: _Floats | None,
        periods: _Periods,
    ) -> None: ...
    def add_arms(self, count: int, noise: Noise) -> None: ...
    def retire(self, arms: _Integers) -> None: ...
    def backlog(self) -> _Backlog: ...
    def tell_tickets(self, tickets: _Integers, rewards: _Floats) -> None: ...
    def release(self, tickets: _Integers | None) -> None: ...
    def pending(self) -> int: ...
    def pending_tickets(self) -> tuple[_Integers, _Integers, _Integers]: ...
    def total_pulls(self) -> int: ...
    def done(self) -> bool: ...
    def result(self) -> _Outcome: ...

def identify(
    arms: Arms, goal: _Goal, method: _Method, key: int, reporter: _Reporter
) -> _Outcome: ...
def simulate(
    arms: Arms,
    goal: _Goal,
    methods: list[_Method],
    key: int,
    runs: tuple[int, int],
    reporter: _Reporter,
) -> NDArray[np.uint64]: ...
def certify(
    scores: _Floats,
    log: tuple[_Integers, _Integers] | None,
    are_missing_at_random: bool,
    question: tuple[int, Noise, _Goal, _Fields],
    method: _Method,
    name: Callable[[int, int], str],
) -> _Outcome: ...
def indices_of(table: dict[Any, int], names: list[Any]) -> _Integers: ...
def shuffled_tickets(
    first_ticket: int, counts: _Integers, key: int
) -> tuple[_Integers, _Integers]: ...

_Pair: TypeAlias = tuple[float, float]
# Where a group starts and ends among the sorted arms, and then its part of G^r.
_Span: TypeAlias = tuple[int, int, int, int]

def elementwise(what: str, family: str, inputs: list[_Floats], out: _Floats) -> bool: ...
def optimal_allocation(arms: Arms, goal: _Goal, weights: _Floats) -> float: ...
def instance_time(arms: Arms, goal: _Goal, arm_by_arm: bool) -> float: ...
def worst_case(
    variances: _Floats, goal: _Goal, tolerance: float, reporter: _Reporter
) -> tuple[float, float, str, float]: ...
def dual_optimum(
    variances: _Floats, goal: _Goal, tolerance: float, reporter: _Reporter
) -> tuple[float, float, str]: ...
def dual_value(variances: _Floats, goal: _Goal, sets: _Integers, weights: _Floats) -> float: ...
def variance_groups(
    variances: _Floats, goal: _Goal
) -> tuple[_Integers, list[_Span], float, list[tuple[str, tuple[int, int]]]]: ...
def read_threshold_test(
    test: _Pair, counts: _Pair, rewards: _Floats
) -> tuple[float, float, float]: ...
def simulate_threshold_test(
    test: _Pair,
    mean: float,
    max_pulls: float,
    key: int,
    pulls: _Integers,
    answers: NDArray[np.int8],
    reporter: _Reporter,
) -> None: ...

_Numbers: TypeAlias = Sequence[float] | _Floats
_Term: TypeAlias = tuple[int, float, float]

@final
class Goal:
    @staticmethod
    def linear(weights: _Numbers, limits: Sequence[_Term]) -> Goal: ...
    @staticmethod
    def max_min(parts: Sequence[_Term]) -> Goal: ...
    @staticmethod
    def fair(weights: _Numbers, offset: float) -> Goal: ...
    @staticmethod
    def custom(
        value: Callable[[_Floats], float],
        gradient: Callable[[_Floats, _Floats], tuple[_Numbers, _Numbers]],
        saddle: bool,
    ) -> Goal: ...
    def values(self, returns: _Floats) -> _Floats: ...
    def gradient(
        self, returns: _Numbers, opponent: _Numbers
    ) -> tuple[list[float], list[float]]: ...

@final
class Rule:
    def __new__(
        cls, goal: Goal, method: str, tolerances: _Numbers, objectives: int, ranges: _Numbers | None
    ) -> Self: ...
    def name(self) -> str: ...
    def step(self, returns: _Numbers, dual_step: float) -> list[float]: ...
    def multipliers(self, dual_step: float) -> list[float]: ...

_Actions: TypeAlias = NDArray[np.uint32]
_Outline: TypeAlias = tuple[int, float, _Floats, _Floats, NDArray[np.bool_] | None]
_Tolerance: TypeAlias = tuple[float, float | None]
_Report: TypeAlias = Callable[[int, int | None], object] | None

@final
class Model:
    @staticmethod
    def dense(outline: _Outline, transitions: _Floats) -> Model: ...
    @staticmethod
    def sparse(
        outline: _Outline, pattern: tuple[NDArray[Any], NDArray[Any]], values: _Floats
    ) -> Model: ...
    def rewards(self) -> _Floats: ...
    def allowed(self) -> NDArray[np.bool_]: ...
    def probabilities(self) -> _Floats: ...
    def pattern(self) -> tuple[NDArray[np.uintp], _Actions] | None: ...
    def checked_policy(self, name: str, policy: _Floats) -> _Floats: ...
    def evaluate(
        self, policy: _Floats | _Actions, tolerance: _Tolerance, reporter: _Report
    ) -> tuple[_Floats, _Floats, _Floats]: ...
    def visits(self, policy: _Floats | _Actions, tolerance: float) -> _Floats: ...
    def look_ahead(self, values: _Floats) -> _Floats: ...

@final
class Planner:
    def __new__(cls, model: Model) -> Self: ...
    def optimize(
        self, weights: _Numbers, tolerance: _Tolerance, reporter: _Report
    ) -> tuple[_Actions, _Floats, float, float, float]: ...
    def summarise(
        self, policy: _Floats | _Actions, start: _Floats, tolerance: float
    ) -> tuple[_Floats, _Floats, _Floats, float]: ...
    def evaluate(
        self, policy: _Floats | _Actions, tolerance: _Tolerance
    ) -> tuple[_Floats, _Floats, _Floats]: ...

def initial_law(initial: _Floats) -> _Floats: ...
def train(model: Model, rule: Rule, schedule: object, reporter: _Report) -> dict[str, Any]: ...
def regularised_steps(
    model: Model,
    policies: tuple[_Floats, _Floats],
    weights: _Numbers,
    sizes: tuple[float, float],
    steps: int,
    reporter: _Report,
) -> _Floats: ...
def floats_of_list(list: list[Any]) -> _Floats | None: ...
def neighbour_information(
    searches: Sequence[
        tuple[list[_Floats], list[_Floats], list[_Floats], NDArray[np.int64] | None, int, float]
    ],
    reporter: _Reporter,
) -> list[float]: ...
