from itlearn._inputs import Floats
from itlearn._progress import Reporter

def neighbour_information(
    x: list[Floats],
    y: list[Floats],
    given: list[Floats],
    k: int,
    tie: float,
    reporter: Reporter | None,
) -> float: ...
