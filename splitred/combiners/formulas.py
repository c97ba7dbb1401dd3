"""A rule's summary, step and merge, written as formulas for people to read."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from splitred.combiners.recognition import Part
from splitred.combiners.rule import Element, show
from splitred.combiners.summary import Ideal
from splitred.combiners.update import State
from splitred.ir import Block, Constant, ScalarOp, ScalarType, Value
from splitred.ir.simplification import tidy
from splitred.ir.tracing import call, traced
from splitred.ir.traversal import captured, needed_for

# Each operator, and how tightly it binds.
_INFIX = {
    **dict.fromkeys(("mulf", "muli", "mul"), ("*", 4)),
    **dict.fromkeys(("addf", "addi", "add"), ("+", 3)),
    **dict.fromkeys(("subf", "subi", "sub"), ("-", 3)),
    "divf": ("/", 4),
    "andi": ("&", 1),
    "ori": ("|", 1),
    "xori": ("^", 1),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_CASTS = ("ext", "trunc", "sitofp", "uitofp", "fpto", "index_cast")
_ATOM = 9
_Named = dict[str, ScalarType]


def written_out(part: Part, body: Block, places: ScalarType) -> str:
    """Casts, and the checks that only guard against rounding, are left out."""
    rule, states = part.rule, body.args[len(body.args) - len(body.yields) :]
    names = rule.names or _numbered("p", len(rule.neutral))
    names = [name + f"_{n}" * (names.count(name) > 1) for n, name in enumerate(names)]
    summary = dict(zip(names, rule.state_types))
    later = {f"{name}'": type_ for name, type_ in summary.items()}
    reading, noun = _reading(part, body)
    elements = dict(zip(_numbered("x", len(reading.args)), (x.type.element for x in reading.args)))
    inits = {
        name: states[n].type.element
        for name, n in zip(_numbered("s", len(part.accumulators)), part.accumulators)
    }
    extra = {"place": places, "barrier": places}

    def step(t: State, x: State, at: State) -> State:
        return rule.step(Element(call(reading, x) if x else (), lambda: at[0], lambda: at[1]), t)

    def finish(s: State, t: State, at: State) -> State:
        return rule.finish(s, t, lambda: at[1]) if rule.finish else rule.merge(s, t)

    results = [name for name, n in zip(inits, part.accumulators) if n in part.results]
    results.sort(key=lambda name: part.results.index(part.accumulators[list(inits).index(name)]))
    sections = {
        "starts as": [f"{name} = {value}" for name, value in zip(names, rule.neutral)],
        f"takes {noun} {', '.join(elements)}": _assignments(names, step, summary, elements, extra),
        "merges with the next run's, which is primed": _assignments(
            names, rule.merge, summary, later
        ),
        f"acts on the init {', '.join(inits)}": _assignments(
            results, finish, inits, summary, extra
        ),
    }
    if guard := rule.guard:
        sections["is used if"] = _assignments(
            ["guard"], lambda s, t: (guard(s, t),), inits, summary
        )
    lines = (
        f"  {title}:\n" + "".join(f"    {line}\n" for line in own)
        for title, own in sections.items()
    )
    note = "  (A right-hand side uses the state from before its group of lines.)"
    return f"the summary of this {rule.name}\n{''.join(lines)}{note * (len(names) > 1)}".rstrip()


def _reading(part: Part, body: Block) -> tuple[Block, str]:
    """From the body's inputs to the rule's terms, if arithmetic on them is all that it takes."""
    inputs = body.args[: len(body.args) - len(body.yields)]
    block = Block(inputs, tuple(needed_for(body.ops, part.terms)), part.terms)
    if all(isinstance(op, ScalarOp | Constant) for op in block.ops) and not captured(block):
        return block, "an element"
    return Block(part.terms, (), part.terms), "what the body computes from an element,"


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{n}" for n in range(count)]


def _assignments(
    names: Sequence[str], function: Callable[..., State], *groups: _Named
) -> Iterator[str]:
    """They happen all at once. A value that is used twice gets a name of its own."""
    b = Ideal()
    args = [traced(b, [b.value("x", type_) for type_ in group.values()]) for group in groups]
    yields = tuple(x.value for x in function(*args))
    block = tidy(Block(tuple(x.value for group in args for x in group), tuple(b.ops), yields))
    texts = {arg: (name, _ATOM) for arg, name in zip(block.args, itertools.chain(*groups))}
    uses = Counter([*block.yields, *(value for op in block.ops for value in op.operands)])
    temporaries = (f"t{n}" for n in itertools.count())
    for op in block.ops:
        if isinstance(op, Constant):
            texts[op.result] = show(op.elements[0], op.result.type.element), _ATOM
        elif isinstance(op, ScalarOp):
            texts[op.result] = _formula(op, texts)
            if uses[op.result] > 1 and " " in texts[op.result][0]:
                yield f"{(name := next(temporaries))} = {texts[op.result][0]}"
                texts[op.result] = name, _ATOM
    yield from (f"{name} = {texts[value][0]}" for name, value in zip(names, block.yields))


def _formula(op: ScalarOp, texts: dict[Value, tuple[str, int]]) -> tuple[str, int]:
    name, operands = op.name.partition(".")[2], [texts[value] for value in op.operands]
    symbol, level = _INFIX.get(name, (_COMPARISONS.get((op.predicate or "")[-2:]), 2))
    if name.startswith(_CASTS) and op.name.startswith("arith"):
        return operands[0]
    if symbol:
        (left, of_left), (right, of_right) = operands
        left, right = (
            f"({left})" if of_left < level else left,
            f"({right})" if of_right <= level else right,
        )
        return f"{left} {symbol} {right}", level
    word = {"select": "where", "negf": "-"}.get(name) or name.removesuffix("si").removesuffix("f")
    return f"{op.predicate or word}({', '.join(text for text, _ in operands)})", _ATOM
