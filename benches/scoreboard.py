"""Times itlearn beside each baseline. Arguments keep only the rows whose names contain one."""

import sys
from importlib import import_module
from pathlib import Path

import itlearn
from rows import Unavailable

TOPICS = sorted(Path(__file__).parent.glob("rows_*.py"))
ROWS = [row for topic in TOPICS for row in import_module(topic.stem).ROWS]


def line(name, cells, verdict):
    print(f"{name:<62}" + "".join(f"{cell:>12}" for cell in cells) + f"  {verdict}", flush=True)


def main(filters):
    print(itlearn.build_info())
    line("", ("itlearn", "baseline", "figure", "target"), "")
    for row in ROWS:
        if not filters or any(word in row.name for word in filters):
            try:
                cells, met = row.run()
                line(row.name, cells, "met" if met else "MISSED")
            except Unavailable as reason:
                line(row.name, (), f"skipped: {reason}")


if __name__ == "__main__":
    main(sys.argv[1:])
