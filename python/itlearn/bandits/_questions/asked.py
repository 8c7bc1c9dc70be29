"""A question together with its metrics, checked against the other arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from itlearn._inputs import aligned, as_flag, as_floats, as_integer, named_columns, require
from itlearn.bandits._arms.noise import checked_noise, noise_for, noise_from_fields
from itlearn.bandits._questions.base import Question, as_finite, question_from_core
from itlearn.bandits._questions.several_metrics import as_metric_name

if TYPE_CHECKING:
    from collections.abc import Sequence

    from itlearn._inputs import Floats
    from itlearn.bandits._arms.names import Names
    from itlearn.bandits._arms.noise import Noise


class Asked(NamedTuple):
    """`noises`, `epsilons` and `minimizes` have an entry for each metric, the main one first."""

    question: Question | None
    # Empty if there is only one, which has no name.
    metrics: tuple[str, ...]
    noises: tuple[Noise, ...]
    epsilons: tuple[Any, ...]
    minimizes: tuple[bool, ...]

    @property
    def noise(self) -> Noise:
        return self.noises[0]

    @property
    def epsilon(self) -> Any:
        return self.epsilons[0]

    @property
    def minimize(self) -> bool:
        return self.minimizes[0]

    @property
    def selects_m(self) -> bool:
        """Whether the answer is m arms, and not a verdict for each arm."""
        return self.question is None or self.question._selects_m

    def for_arms(self, arms: Sequence[Any] | int) -> Asked:
        """With any labelled variances in the order of `arms`."""
        return self._replace(noises=tuple(noise_for(noise, arms) for noise in self.noises))

    def to_core(self) -> dict[str, Any]:
        """The entries that it adds to the core's design."""
        if self.question is None:
            return {}
        others = zip(self.noises[1:], self.epsilons[1:], self.minimizes[1:], strict=True)
        settings = vars(self.question) | {"metrics": self.metrics}
        return {
            "question": {"name": self.question._name, "settings": settings},
            "other_metrics": [
                {"noise": noise._to_core(), "epsilon": epsilon, "minimize": minimize}
                for noise, epsilon, minimize in others
            ],
        }

    @classmethod
    def from_core(cls, problem: dict[str, Any]) -> Asked:
        """From the fields of the core's problem."""
        spec, each = problem.get("question"), [problem, *problem.get("other_metrics", ())]
        return cls(
            question_from_core(**spec) if spec else None,
            tuple(spec["settings"]["metrics"]) if spec else (),
            tuple(noise_from_fields(dict(metric["noise"])) for metric in each),
            tuple(metric["epsilon"] for metric in each),
            tuple(metric["minimize"] for metric in each),
        )

    def columns(self, name: str, rewards: Any) -> list[Any]:
        """Splits a dict or a frame into one column for each metric, in their order."""
        if not self.metrics:
            return [rewards]
        is_row = hasattr(rewards, "items") and not hasattr(rewards, "columns")
        found = list(rewards.items()) if is_row else named_columns(rewards, name)
        if found is None:
            raise TypeError(
                f"{name} is {rewards!r:.60}; give a dict or a frame with an entry for each of the "
                f"metrics {list(self.metrics)}"
            )
        given = dict(found)
        for metric in self.metrics:
            if metric not in given:
                raise ValueError(f"{name} lacks the metric {metric!r}; it has {list(given)!r:.200}")
        return [given[metric] for metric in self.metrics]


def pose(
    question: object,
    noise: object,
    epsilon: object,
    *,
    m: object,
    minimize: object,
    max_pulls: object = None,
    has_control: bool,
    source: str = "noise",
) -> Asked:
    """Checks that the arguments suit the question, and bundles them.

    `source` is the name of the argument whose keys name the metrics, for error messages. Only the
    search for the best m can spend a budget without an epsilon, so a question then gets epsilon 0.
    """
    minimize = as_flag("minimize", minimize)
    if question is not None and (not isinstance(question, Question) or question._name is None):
        raise TypeError(f"question is {question!r:.60}; give an instance, such as Compare()")
    if question is not None:
        if question._needs_control() and not has_control:
            raise ValueError(f"{question!r} compares arms with a control; name one with control=")
        if not question._selects_m and as_integer("m", m, least=1) != 1:
            raise ValueError(f"m is {m}, but {question!r} decides how many to select; leave m out")
        if epsilon is None and max_pulls is not None:
            epsilon = 0.0
    if question is not None and question._has_metrics:
        if minimize:
            raise ValueError(
                f"minimize is True, but there are several metrics; name those to minimise in "
                f"{question._name}(minimize=...)"
            )
        return _with_metrics(question, noise, epsilon, source)
    for argument, value in (source, noise), ("epsilon", epsilon):
        if isinstance(value, Mapping):
            raise TypeError(
                f"{argument} is a dict by metric, which needs question=Constrained(...) or "
                "question=ParetoSet()"
            )
    return Asked(question, (), (checked_noise(noise),), (epsilon,), (minimize,))


def _with_metrics(question: Question, noise: object, epsilon: object, source: str) -> Asked:
    if not isinstance(noise, Mapping) or not noise:
        wanted = ", ".join(f"{name!r}: ..." for name in dict.fromkeys(question._named_metrics()))
        raise TypeError(
            f"{question!r} reads several metrics, so {source} must be a dict by metric, such as "
            f"{{{wanted or repr('quality') + ': ...'}}}"
        )
    given = [as_metric_name(source, name) for name in noise]
    by_metric = epsilon if isinstance(epsilon, Mapping) else dict.fromkeys(given, epsilon)
    for argument, names in ("question", question._named_metrics()), ("epsilon", by_metric):
        for name in names:
            if name not in given:
                raise ValueError(
                    f"{argument} names the metric {name!r}, which {source} lacks; it has {given}"
                )
    # Constrained only reports the metrics that it does not mention, so those need no epsilon.
    for name in given if question._main_metric() is None else question._named_metrics():
        if name not in by_metric:
            raise ValueError(f"epsilon lacks the metric {name!r}; give it a tolerance, or 0")
    metrics = tuple(sorted(given, key=lambda name: name != question._main_metric()))
    return Asked(
        question,
        metrics,
        tuple(checked_noise(noise[name]) for name in metrics),
        tuple(None if epsilon is None else _as_epsilon(x, by_metric.get(x, 0)) for x in metrics),
        tuple(map(question._minimizes, metrics)),
    )


def _as_epsilon(metric: str, value: object) -> float:
    if (epsilon := as_finite(f"epsilon[{metric!r}]", value)) < 0:
        raise ValueError(f"epsilon[{metric!r}] is {epsilon}; it must not be negative")
    return epsilon


def index_of_control(control: Any, names: Names | None, count: int) -> int | None:
    if control is None:
        return None
    if names:
        return int(names.indices([control], "control")[0])
    return as_integer("control", control, least=0, most=count - 1)


def as_split(split: Any, arms: Sequence[Any] | int) -> Floats | None:
    """The intended shares of traffic, in the order of the arms and scaled to sum to 1."""
    if split is None:
        return None
    shares = as_floats("split", aligned("split", split, arms), ndim=1)
    count = arms if isinstance(arms, int) else len(arms)
    if len(shares) != count:
        raise ValueError(f"split has length {len(shares)} but there are {count} arms")
    require("split", shares, (shares > 0) & (shares <= 1e100), "positive and finite")
    return np.ascontiguousarray(shares / shares.sum())
