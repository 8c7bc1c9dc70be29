"""Our side of each race under pytest-benchmark, for saving and comparing runs."""

import pytest
from rows import Race
from scoreboard import ROWS


@pytest.mark.parametrize(
    "race", [row for row in ROWS if isinstance(row, Race)], ids=lambda r: r.name
)
def test_time(benchmark, race):
    ours, baseline, agree = race.prepare()
    assert agree(benchmark(ours), baseline())
