"""Random reduction bodies as MLIR text, each with data on which no order of evaluation rounds.

A combiner here is a function that writes into a `Body`. Nothing in this file uses splitred.
"""

import itertools
from dataclasses import dataclass, field
from math import inf, nan

MAX_POINTS = 56  # in one reduction; with terms up to 4, a sum is exact even in bf16

FLOATS = ("f32", "f32", "f64", "f16", "bf16")
INTEGERS = ("i32", "i8", "i64", "i16", "index", "i1")

# Each data set draws an operand's elements from one of its pools.
SMALL = ([1, 2, -1, -2], [1, 2], [-1, -2], [0, 1])
ZEROS = ([-0.0], [-0.0] * 9 + [0.0], [0.0, -0.0, 1, -1])
SPECIAL = ([1, 2, -1, -2] * 3 + [nan], [1, 2, -1] * 4 + [inf, -inf], [1, nan], [nan], [inf], [-inf])
TIES = ([1, 2, 3], [*range(-9, 10)], [5], [-inf, -inf, -inf, 1], [inf, inf, inf, 1])
MASKS = ([0, 1], [1], [0], [0] * 7 + [1])
ORDINARY = ([*range(-4, 5)], [1, 2, 3], [0.5, -1.25, 3.5])


def is_float(type_):
    return type_[0] in "fb"


def bit_patterns(type_):
    top = 1 << (63 if type_ == "index" else int(type_[1:]) - 1)
    return (
        *SMALL,
        [-top, top - 1, -1, 0, 1],
        [-top],
        [top - 1],
        [-1] * 9 + [-2, -5],
        [*range(-9, 9)],
    )


def anything(type_):
    return SMALL + ZEROS + SPECIAL + TIES if is_float(type_) else bit_patterns(type_)


@dataclass
class Body:
    random: object
    extents: list
    reduction_dims: list
    inputs: list = field(default_factory=list)  # name, type, pools
    accumulators: list = field(default_factory=list)
    yields: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    outside: list = field(default_factory=list)  # lines ahead of the op
    tolerance: float = 0
    keeps_zero_sign: bool = True
    numbers: object = field(default_factory=itertools.count)

    def pick(self, *choices):
        return self.random.choice(choices)

    def either_order(self, a, b):
        return self.pick((a, b), (b, a))

    def name(self):
        return f"%v{next(self.numbers)}"

    def input(self, type_, pools):
        self.inputs.append((self.name(), type_, pools))
        return self.inputs[-1][0]

    def accumulator(self, type_, pools):
        self.accumulators.append((self.name(), type_, pools))
        return self.accumulators[-1][0]

    def line(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def op(self, name, type_, *operands):
        name = name if "." in name else f"arith.{name}"
        return self.line(f"{name} {', '.join(operands)} : {type_}")

    def commuted(self, name, type_, a, b):
        return self.op(name, type_, *self.either_order(a, b))

    def constant(self, literal, type_):
        name = self.name()
        self.pick(self.lines, self.outside).append(f"{name} = arith.constant {literal} : {type_}")
        return name

    def compare(self, predicate, type_, a, b):
        return self.line(f"arith.cmp{'fi'[not is_float(type_)]} {predicate}, {a}, {b} : {type_}")

    def select(self, type_, condition, a, b):
        if self.random.random() < 0.85:
            return self.op("select", type_, condition, a, b)
        branches = (f"{{\n      scf.yield {value} : {type_}\n    }}" for value in (a, b))
        return self.line(f"scf.if {condition} -> ({type_}) {' else '.join(branches)}")

    def index_as(self, index, type_):
        if type_ == "index":
            return index
        if not is_float(type_):
            return self.line(f"arith.index_cast {index} : index to {type_}")
        return self.line(f"arith.sitofp {self.index_as(index, 'i32')} : i32 to {type_}")

    def loop_index(self, dims):
        return self.line(f"linalg.index {self.pick(*dims)} : index")

    def flat_index(self):
        flat = self.constant(0, "index")
        for dim in self.random.sample(self.reduction_dims, len(self.reduction_dims)):
            scaled = self.op("muli", "index", flat, self.constant(self.extents[dim], "index"))
            flat = self.op("addi", "index", scaled, self.loop_index([dim]))
        return flat

    def maybe_masked(self, types, news, olds):
        if self.random.random() < 0.75:
            return news
        mask = self.input("i1", MASKS)
        return [self.select(t, mask, new, old) for t, new, old in zip(types, news, olds)]

    def finish(self, types, news, olds):
        self.yields += zip(olds, self.maybe_masked(types, news, olds))


def float_sum(b):
    t = b.pick(*FLOATS)
    pools = SMALL + ZEROS + SPECIAL
    x, acc = b.input(t, pools), b.accumulator(t, pools)
    match b.pick("plain", "product", "fma", "minus", "chain", "index"):
        case "product":
            new = b.commuted("addf", t, acc, b.op("mulf", t, x, b.input(t, pools)))
        case "fma" if t in ("f32", "f64"):
            new = b.op("math.fma", t, x, b.input(t, pools), acc)
        case "minus":
            new = b.op("subf", t, acc, x)
        case "chain":
            new = b.op(b.pick("addf", "subf"), t, b.commuted("addf", t, acc, x), b.input(t, pools))
        case "index" if t != "bf16":
            weight = b.index_as(b.loop_index(range(len(b.extents))), t)
            new = b.commuted("addf", t, acc, b.op("mulf", t, x, weight))
        case _:
            new = b.commuted("addf", t, acc, x)
    b.finish([t], [new], [acc])


def float_product(b):
    t = b.pick(*FLOATS)
    pools = ([1, -1], [1, -1] * 6 + [0.0, -0.0, inf], [1, -1] * 9 + [nan])
    pools += () if t == "f16" else ([2, -2, 0.5, -1],) * 2
    x, acc = b.input(t, pools), b.accumulator(t, pools)
    new = b.op("divf", t, acc, x) if b.pick(0, 0, 1) else b.commuted("mulf", t, acc, x)
    b.finish([t], [new], [acc])


def float_extremum(b):
    t = b.pick(*FLOATS)
    name = b.pick("maximumf", "minimumf", "maxnumf", "minnumf")
    pools = SMALL + SPECIAL + TIES if "num" in name else anything(t)  # MLIR leaves their zeros open
    x, acc = b.input(t, pools), b.accumulator(t, pools)
    b.finish([t], [b.commuted(name, t, acc, x)], [acc])


def integer_monoid(b):
    t = b.pick(*INTEGERS)
    name = b.pick("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
    x, acc = b.input(t, anything(t)), b.accumulator(t, anything(t))
    if b.pick(0, 1):
        x = b.op("addi", t, x, b.index_as(b.loop_index(range(len(b.extents))), t))
    new = b.op(name, t, acc, x) if name == "subi" else b.commuted(name, t, acc, x)
    b.finish([t], [new], [acc])


def complex_monoid(b):
    part = b.pick("f32", "f64")
    t, name = f"complex<{part}>", b.pick("add", "sub", "mul", "parts")
    pools = ([1 + 2j, -2 + 1j, 1j, -1], [complex(-0.0, -0.0)], [1j] * 9 + [complex(inf, nan)])
    if name == "mul":  # the sign of a zero part follows the grouping
        pools, b.keeps_zero_sign = ([1, 1j, -1, -1j], [1j] * 7 + [1 + 1j]), False
    x, acc = b.input(t, pools), b.accumulator(t, pools)
    if name == "parts":
        halves = [[b.op(f"complex.{half}", t, z) for z in (acc, x)] for half in ("re", "im")]
        new = b.op("complex.create", t, *(b.commuted("addf", part, *pair) for pair in halves))
    else:
        new = b.op(f"complex.{name}", t, *((acc, x) if name == "sub" else b.either_order(acc, x)))
    b.finish([t], [new], [acc])


def _contest(b, t, x, best):
    """A comparison of the two, and a function that selects by it."""
    end, strictness = b.pick("g", "l"), b.pick("t", "e")
    flavour = b.pick("o", "u") if is_float(t) else b.pick("s", "u")
    is_swapped, is_negated = b.pick(False, True), b.pick(False, False, True)
    written = end if is_swapped == is_negated else "gl".replace(end, "")
    operands = (best, x) if is_swapped else (x, best)
    test = b.compare(f"{flavour}{written}{strictness}", t, *operands)

    def choose(type_, new, old):
        return b.select(type_, test, *((old, new) if is_negated else (new, old)))

    return ("max" if end == "g" else "min"), flavour, choose


def compare_and_select(b):
    t = b.pick("f32", "f32", "f16", "i32", "i8")
    x, best = b.input(t, anything(t)), b.accumulator(t, anything(t))
    b.finish([t], [_contest(b, t, x, best)[2](t, x, best)], [best])


def _position(b, type_):
    match b.pick("loop", "flat", "input"):
        case "loop":
            return b.index_as(b.loop_index(b.reduction_dims), type_)
        case "flat":
            return b.index_as(b.flat_index(), type_)
    return b.input(type_, ([*range(40)], [0, 1, -1]))


def arg_extremum(b):
    t, p = b.pick("f32", "f32", "bf16", "i32"), b.pick("i32", "i64")
    style = b.pick("select", "select", "extremum", "equal", "nan wins", "lowest position")
    pools = anything(t)
    if is_float(t) and style in ("extremum", "equal"):
        kind = b.pick("imumf", "numf")
        pools = SMALL + SPECIAL + TIES if kind == "numf" else pools
    x, position = b.input(t, pools), _position(b, p)
    best, at = b.accumulator(t, pools), b.accumulator(p, ([0, -1, 7],))
    end, flavour, choose = _contest(b, t, x, best)
    if style in ("extremum", "equal"):
        top = b.commuted(end + (kind if is_float(t) else f"{flavour}i"), t, x, best)
    equal = "oeq" if is_float(t) else "eq"
    if style == "select":
        news = [choose(t, x, best), choose(p, position, at)]
    elif style == "extremum":
        news = [top, choose(p, position, at)]
    elif style == "equal":
        rival, pair = b.pick((x, (position, at)), (best, (at, position)))
        news = [top, b.select(p, b.compare(equal, t, top, rival), *pair)]
    else:  # as JAX writes it
        better = ("o" if is_float(t) else "s") + ("gt" if end == "max" else "lt")
        keeps = b.compare(better, t, best, x)
        if style == "nan wins" and is_float(t):
            keeps = b.op("ori", "i1", keeps, b.compare("une", t, best, best))
        tie = b.op("andi", "i1", b.compare(equal, t, best, x), b.compare("slt", p, at, position))
        news = [
            b.select(t, keeps, best, x),
            b.select(p, b.op("ori", "i1", keeps, tie), at, position),
        ]
    b.finish([t, p], news, [best, at])


def welford(b):
    t = b.pick("f32", "f64")
    c = b.pick(t, t, "i32")
    b.tolerance, b.keeps_zero_sign = 1e-3, False
    x = b.input(t, (*ORDINARY, SPECIAL[0]))
    count = b.accumulator(c, ([0], [0, 1, 5]))
    mean, m2 = b.accumulator(t, ([0], *ORDINARY)), b.accumulator(t, ([0], [1, 2]))
    if c == t:
        n = weight = b.commuted("addf", t, count, b.constant("1.0", t))
    else:
        n = b.commuted("addi", c, count, b.constant(1, c))
        weight = b.line(f"arith.sitofp {n} : {c} to {t}")
    gap = b.op("subf", t, x, mean)
    if b.pick(0, 1):
        step = b.op("divf", t, gap, weight)
    else:
        step = b.commuted("mulf", t, gap, b.op("divf", t, b.constant("1.0", t), weight))
    moved = b.commuted("addf", t, mean, step)
    spread = b.commuted("addf", t, m2, b.commuted("mulf", t, gap, b.op("subf", t, x, moved)))
    b.finish([c, t, t], [n, moved, spread], [count, mean, m2])


def online_softmax(b):
    t, exp = b.pick("f32", "f64"), b.pick("math.exp", "math.exp", "math.exp2")
    b.tolerance, b.keeps_zero_sign = 1e-3, False
    logits = (*ORDINARY, [-inf], [-inf, -inf, 1], [-inf] * 9 + [2], [-200], *SPECIAL[:2])
    x, peak = b.input(t, logits), b.accumulator(t, ([-inf], [-inf, -1, 3]))
    if (style := b.pick("maximumf", "maximumf", "maxnumf", "select")) == "select":
        top = b.select(t, b.compare("ogt", t, x, peak), x, peak)
    else:
        top = b.commuted(style, t, x, peak)
    shift = top
    if b.pick(0, 1):  # as FlashAttention guards it
        lowest = b.constant("0xFF800000" if t == "f32" else "0xFFF0000000000000", t)
        shift = b.select(t, b.compare("oeq", t, top, lowest), b.constant("0.0", t), top)
    rescale, weight = (b.op(exp, t, b.op("subf", t, own, shift)) for own in (peak, x))
    news, olds = [top], [peak]
    for n in range(b.pick(1, 1, 2, 3)):
        total = b.accumulator(t, ([0], [0, 1, 2]))
        term = b.commuted("mulf", t, weight, b.input(t, ORDINARY)) if n else weight
        if b.pick(0, 0, 1):
            news.append(b.op("math.fma", t, total, rescale, term))
        else:
            news.append(b.commuted("addf", t, b.commuted("mulf", t, total, rescale), term))
        olds.append(total)
    b.finish([t] * len(news), news, olds)


COMBINERS = {
    combiner.__name__: combiner
    for combiner in (
        float_sum,
        float_product,
        float_extremum,
        integer_monoid,
        complex_monoid,
        compare_and_select,
        arg_extremum,
        welford,
        online_softmax,
    )
}
