"""One seed gives one answer, so a change that only moves code must leave these as they are."""

import json
from pathlib import Path

import pytest
from itlearn import bandits
from variants import ARMS, METHODS

PINNED = json.loads((Path(__file__).parent / "seeded.json").read_text())


@pytest.mark.parametrize("case", PINNED)
def test_a_seeded_run_is_unchanged(case):
    arms, method = case.split()
    result = bandits.identify(ARMS[arms], epsilon=0.1, method=METHODS[method], rng=7)
    assert [result.selected.tolist(), result.total_pulls, result.rounds] == PINNED[case]
