"""Terms that are centred on a statistic of all the data: `(x - mean)^2` and `exp(x - max)`.

A block can centre them on a statistic of its own, and correct their sum afterwards. A *kernel* is
a block from the datum, the centre and any fixed parameters to such a term. The laws hold wherever
the corrected value is finite, which is what the planner's guard checks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import lru_cache

from splitred.combiners.proof.laws import Law, Variables
from splitred.combiners.proof.prover import are_proved
from splitred.combiners.proof.samples import holds_on_samples
from splitred.combiners.summary import all_finite
from splitred.combiners.update import Update
from splitred.ir import I64, Block, ScalarType
from splitred.ir.arithmetic import float_info
from splitred.ir.simplification import tidy
from splitred.ir.tracing import Traced, apply, trace

SUM = "arith.addf"
# For each extremum, the datum that a mask leaves.
MASKED = {
    f"arith.{end}{flavour}": far
    for end, far in (("max", -math.inf), ("min", math.inf))
    for flavour in ("imumf", "numf")
}
# The usual spellings, by the op that finds the statistic. Tests prove them, so they need no solver.
USUAL: dict[str, Callable[[Traced, Traced], Traced]] = {
    SUM: lambda x, centre: (x - centre) ** 2,
    "arith.maximumf": lambda x, centre: apply("exp", x - centre),
}


@lru_cache(maxsize=256)
def can_recentre(kernel: Update, statistic: str) -> bool:
    """The kernel's terms are its parameters; its accumulators, the datum and the centre."""
    type_ = kernel.state_types[0]
    if statistic != SUM and statistic not in MASKED:
        return False
    if statistic in USUAL and kernel == usual_kernel(statistic, type_):
        return True
    needed, bits = tuple(laws(kernel, statistic)), int(float_info(type_).nmant)
    return all(holds_on_samples(law, bits) for law in needed) and are_proved(needed, bits)


def usual_kernel(statistic: str, type_: ScalarType) -> Update:
    return as_kernel(trace(lambda pair: [USUAL[statistic](*pair)], [type_] * 2))


def as_kernel(block: Block) -> Update:
    return Update.of(tidy(block), len(block.args) - 2)


def laws(kernel: Update, statistic: str) -> Iterator[Law]:
    v = Variables(kernel, None, I64)
    parameters, (x, centre), (own, shift) = v.element().terms, v.state(), v.state()

    def term(x: Traced, centre: Traced) -> Traced:
        return kernel(parameters, (x, centre))[0]

    if statistic == SUM:
        squares, residue = (x - own) ** 2, x - own
        corrected = corrected_squares(squares, residue, own - centre, 1)
        yield v.law(all_finite([corrected]), [(term(x, centre), corrected)])
        return
    corrected = term(x, own) * term(own, centre)
    yield v.law(all_finite([own, corrected]), [(term(x, centre), corrected)])
    # With the first law, this makes it an exponential of the gap, so no block's term is above 1.
    plain = term(x, centre)
    yield v.law(all_finite([shift, centre, plain]), [(term(x + shift, centre + shift), plain)])


def corrected_squares(squares: Traced, residue: Traced, shift: Traced, count: int) -> Traced:
    """From the sums of `(x - own)^2` and `x - own`, that of `(x - own + shift)^2`."""
    return squares + shift * (2.0 * residue + shift * float(count))
