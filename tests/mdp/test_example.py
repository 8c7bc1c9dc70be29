"""The example runs as written."""

import re
import runpy

from support import ROOT


def test_the_pump_keeps_to_its_limits(capsys):
    names = runpy.run_path(str(ROOT / "examples" / "pump_under_limits.py"))
    assert re.search(r"converged=True(.|\n)*is impossible", capsys.readouterr().out)
    assert abs(names["best"].named_returns["repairs"] - 20) < 1e-9
