"""Times itlearn beside each baseline. Arguments keep only the rows whose names contain one."""

import sys

import itlearn
import rows_experiment
import rows_identify
import rows_sampling
from rows import Unavailable

ROWS = [*rows_identify.ROWS, *rows_sampling.ROWS, *rows_experiment.ROWS]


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
