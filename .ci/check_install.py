"""Installs a wheel, an sdist or a git URL into a clean environment, and runs the README's code."""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"
# These need neither the extras nor the checkout.
IMPORTS = "from itlearn import bandits, generalization, info, mdp"


def check(source):
    blocks = re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL)
    inherited = {"PYTHONPATH", "VIRTUAL_ENV", "PYO3_PYTHON"}
    clean = {name: value for name, value in os.environ.items() if name not in inherited}
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", source]
        for arguments in (install, ["-W", "error", "-c", "\n".join([IMPORTS, *blocks])]):
            subprocess.run([python, *arguments], cwd=folder, env=clean, check=True)
    print(f"{source}: the README's {len(blocks)} examples ran")


if __name__ == "__main__":
    (given,) = sys.argv[1:]
    check(given if "://" in given else Path(given).resolve())
