"""The examples run as written."""

import re
import runpy

import pytest
from support import ROOT


def test_the_pump_keeps_to_its_limits(capsys):
    names = runpy.run_path(str(ROOT / "examples" / "pump_under_limits.py"))
    assert re.search(r"converged=True(.|\n)*is impossible", capsys.readouterr().out)
    assert abs(names["best"].named_returns["repairs"] - 20) < 1e-9


def test_the_shop_meets_its_service_level(capsys):
    names = runpy.run_path(str(ROOT / "examples" / "stock_under_a_service_level.py"))
    assert "it costs 18.30 a week" in capsys.readouterr().out
    assert names["best"].named_returns["lost sales"] == pytest.approx(0.12)
    assert names["plan"].named_returns["lost sales"] == pytest.approx(12 * 0.12)
    assert names["costs"].mean() == pytest.approx(names["plan"].objective, abs=1)
