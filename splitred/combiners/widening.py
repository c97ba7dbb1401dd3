"""Accumulating and storing partials in a wider type than the result's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from splitred.combiners.families.monoids import holds_all_of
from splitred.combiners.rule import Element, Rule
from splitred.combiners.update import State, Update
from splitred.errors import InvalidProgram, Refused
from splitred.ir import I1, ScalarType
from splitred.ir.retyping import retyped
from splitred.ir.tracing import Traced


def is_affected(type_: ScalarType, wide: ScalarType) -> bool:
    return type_.kind == wide.kind and type_ is not I1


def require_wider(types: Sequence[ScalarType], wide: ScalarType) -> None:
    affected = [type_ for type_ in types if is_affected(type_, wide)]
    if not affected:
        raise Refused(
            "partial-type", f"no result is of the kind of {wide}: their types are {list(types)}"
        )
    for type_ in affected:
        if not holds_all_of(wide, type_):
            raise Refused("partial-type", f"{wide} cannot hold every {type_}; choose a wider type")


def widened(update: Update, wide: ScalarType) -> Update:
    narrow = {type_ for type_ in update.state_types if is_affected(type_, wide)} - {wide}
    if not narrow or not update.is_scalar_code:
        return update
    try:
        return replace(update, block=retyped(update.block, lambda t: wide if t in narrow else t))
    except InvalidProgram as error:
        raise Refused("partial-type", f"the body cannot run in {wide}: {error.message}") from None


def narrowed(rule: Rule, wide: Update, narrow: Update, results: Sequence[int]) -> Rule:
    """A rule for `wide`, on the terms and inits of `narrow`. Each result is narrowed last."""

    def cast(values: State, types: Sequence[ScalarType]) -> State:
        return tuple(x.astype(type_) for x, type_ in zip(values, types, strict=True))

    def step(element: Element, state: State) -> State:
        return rule.step(element._replace(terms=cast(element.terms, wide.term_types)), state)

    def finish(init: State, state: State, barrier: Callable[[], Traced]) -> State:
        init = cast(init, wide.state_types)
        merged = rule.finish(init, state, barrier) if rule.finish else rule.merge(init, state)
        return cast(merged, [narrow.state_types[n] for n in results])

    search = rule.barrier
    barrier = search and replace(
        search, test=lambda terms: search.test(cast(terms, wide.term_types))
    )
    test = rule.guard
    guard = test and (lambda init, state: test(cast(init, wide.state_types), state))
    return replace(rule, step=step, finish=finish, barrier=barrier, guard=guard)
