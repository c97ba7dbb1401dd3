"""Complex sums and products that are written out on the real and imaginary parts."""

from __future__ import annotations

from functools import partial

from splitred.combiners.families.monoids import BY_OP, monoid_rule
from splitred.combiners.rule import Found, Literal, Rule, Setting, choose, stepping
from splitred.combiners.sampling import Recipe, SampleTest, is_fair_to_sample
from splitred.combiners.update import State, Update
from splitred.ir import ScalarOp

_DECIDING = ("arith.cmp", "arith.max", "arith.min", "math.is", "math.absf")


def recognise_complex(update: Update, setting: Setting) -> Found | None:
    """A product is held to finite values alone: on infinities it is not associative at all."""
    types = update.state_types
    if not is_fair_to_sample(update):
        return None
    sums: list[Recipe] = []
    products: list[Recipe] = []
    if [type_.kind for type_ in types] == ["complex"]:
        sums = [partial(monoid_rule, BY_OP["complex.add"])]
        products = [partial(monoid_rule, BY_OP["complex.mul"])]
    elif len(types) == 2 and types[0] is types[1] and types[0].kind == "float":
        products = [partial(_product_of_pairs, real=real) for real in (0, 1)]
    if any(isinstance(op, ScalarOp) and op.name.startswith(_DECIDING) for op in update.block.ops):
        products = []
    for recipes, is_finite in ((sums, False), (products, True)):
        if recipes and (
            rule := SampleTest(update, setting, is_finite=is_finite).first_to_pass(recipes)
        ):
            return Found.for_all(rule, update)
    return None


def _product_of_pairs(update: Update, real: int) -> Rule:
    order = 1 - 2 * real

    def merge(earlier: State, later: State) -> State:
        (a, b), (c, d) = earlier[::order], later[::order]
        return choose((c == 1) & (d == 0), earlier, (a * c - b * d, a * d + b * c)[::order])

    neutral = tuple(Literal.of(value, update.state_types[0]) for value in (1, 0)[::order])
    return Rule("product", False, neutral, stepping(update), merge)
