"""What each PTX instruction means, as a C statement over the helpers in machine.h."""

import re


class PtxError(ValueError):
    """The PTX is malformed, is beyond the simulator, or has no one right answer."""


INT, SIGNED, UNSIGNED, BITS = r"[su](?:16|32|64)", r"s(?:16|32|64)", r"u\d+", r"b(?:16|32|64)"
FLOAT, ANY = r"f(?:16|16x2|32|64)", r"[subf](?:16|32|64)"
UNPROMISED = re.compile(
    rf".*\.(approx|full|ftz)\b.*|(atom|red)\..*|(add|sub|mul|mad|div)(\.sat)?\.{FLOAT}"
    r"|(abs|neg|sub)\.s16"  # ptxas does not wrap their results
)
WIDE_PRODUCT = "({wide}){a} * {b}"
UNORDERED = "__builtin_isunordered({a}, {b})"
LEADING_ZEROS = "({a} ? __builtin_clzll({a}) - 64 + {n} : {n})"

# Opcode, types, C. The operands a, b, c, d and the result have the instruction's type, of n bits,
# unless the row goes on to give the types of the result and of each operand.
ROWS = [
    ("add", INT, "{a} + {b}"),
    ("sub", INT, "{a} - {b}"),
    ("mul.lo", INT, "{a} * {b}"),
    ("mul.hi", INT, WIDE_PRODUCT + " >> {n}"),
    ("mul.wide", INT, WIDE_PRODUCT, "{wide} {t} {t}"),
    ("mad.lo", INT, "{a} * {b} + {c}"),
    ("mad.hi", INT, "(" + WIDE_PRODUCT + " >> {n}) + {c}"),
    ("mad.wide", INT, WIDE_PRODUCT + " + {c}", "{wide} {t} {t} {wide}"),
    ("div", SIGNED, "{b} == -1 ? -{a} : {b} ? {a} / {b} : ({t})UNSPECIFIED"),
    ("rem", SIGNED, "{b} == -1 ? 0 : {b} ? {a} % {b} : ({t})UNSPECIFIED"),
    ("div", UNSIGNED, "{b} ? {a} / {b} : UNSPECIFIED"),
    ("rem", UNSIGNED, "{b} ? {a} % {b} : UNSPECIFIED"),
    ("neg", SIGNED, "-{a}"),
    ("abs", SIGNED, "{a} < 0 ? -{a} : {a}"),
    ("min", INT, "{a} < {b} ? {a} : {b}"),
    ("max", INT, "{a} > {b} ? {a} : {b}"),
    ("and", BITS + "|pred", "{a} & {b}"),
    ("or", BITS + "|pred", "{a} | {b}"),
    ("xor", BITS + "|pred", "{a} ^ {b}"),
    ("not", BITS + "|pred", "~{a}"),
    ("shl", BITS, "{b} < {n} ? {a} << {b} : 0", "{t} {t} u32"),
    ("shr", f"{BITS}|{UNSIGNED}", "{b} < {n} ? {a} >> {b} : 0", "{t} {t} u32"),
    ("shr", SIGNED, "{a} >> ({b} < {n} ? {b} : {n} - 1)", "{t} {t} u32"),
    ("shf.l.wrap", "b32", "((u64){b} << 32 | {a}) << ({c} & 31) >> 32"),
    ("shf.r.wrap", "b32", "((u64){b} << 32 | {a}) >> ({c} & 31)"),
    ("shf.l.clamp", "b32", "((u64){b} << 32 | {a}) << ({c} < 32 ? {c} : 32) >> 32"),
    ("shf.r.clamp", "b32", "((u64){b} << 32 | {a}) >> ({c} < 32 ? {c} : 32)"),
    ("clz", "b32|b64", LEADING_ZEROS, "u32 {t}"),
    ("bfind", "u32|u64", "{n} - 1 - " + LEADING_ZEROS, "u32 {t}"),
    ("bfind.shiftamt", "u32|u64", "{a} ? " + LEADING_ZEROS + " : -1", "u32 {t}"),
    ("popc", "b32|b64", "__builtin_popcountll({a})", "u32 {t}"),
    ("brev", "b32|b64", "reversed({a}, {n})"),
    ("bfe", INT, "extract_field({a}, {b}, {c}, {n}, ({t})-1 < 0)", "{t} {t} u8 u8"),
    ("bfi", "b32|b64", "insert_field({a}, {b}, {c}, {d}, {n})", "{t} {t} {t} u8 u8"),
    ("prmt", "b32", "permuted({a}, {b}, {c})"),
    ("mov", ANY + "|pred", "{a}", "{bits} {bits}"),
    ("selp", ANY, "{c} ? {a} : {b}", "{bits} {bits} {bits} pred"),
    ("add.rn", FLOAT, "{a} + {b}"),
    ("sub.rn", FLOAT, "{a} - {b}"),
    ("mul.rn", FLOAT, "{a} * {b}"),
    ("div.rn", "f32|f64", "{a} / {b}"),
    ("rcp.rn", "f32|f64", "1 / {a}"),
    ("sqrt.rn", "f32|f64", "__builtin_sqrt({a})"),  # rounding a root twice does no harm
    ("fma.rn", "f32", "__builtin_fmaf({a}, {b}, {c})"),
    ("fma.rn", FLOAT, "__builtin_fma({a}, {b}, {c})"),
    ("neg", FLOAT, "-{a}"),
    ("abs", FLOAT, "__builtin_fabs({a})"),
    ("copysign", "f32|f64", "{a} & 1ull << {n} - 1 | {b} & ~(1ull << {n} - 1)", "{bits} " * 3),
    ("min", FLOAT, "minimum({a}, {b})"),
    ("max", FLOAT, "maximum({a}, {b})"),
    ("min.NaN", "f16|f16x2|f32", UNORDERED + " ? {a} + {b} : minimum({a}, {b})"),
    ("max.NaN", "f16|f16x2|f32", UNORDERED + " ? {a} + {b} : maximum({a}, {b})"),
    ("cvta.global", "u64", "{a}"),
    ("cvta.to.global", "u64", "{a}"),
    ("cvta.shared", "u64", "{a} + WINDOW(SHARED)"),
    ("cvta.to.shared", "u64", "{a} - WINDOW(SHARED)"),
    ("cvta.local", "u64", "{a} + WINDOW(LOCAL)"),
    ("cvta.to.local", "u64", "{a} - WINDOW(LOCAL)"),
]
RELATIONS = {"eq": "{a} == {b}", "ne": "({a} < {b}) | ({a} > {b})"} | {
    name: f"{{a}} {operator} {{b}}"
    for name, operator in zip(
        ["lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"], ["<", "<=", ">", ">="] * 2
    )
}
RELATIONS |= {f"{name}u": f"{UNORDERED} | ({test})" for name, test in RELATIONS.items()}
RELATIONS |= {"nan": UNORDERED, "num": "!" + UNORDERED}
ROWS += [(f"setp.{n}", f"{ANY}|f16x2", c, "pred {t} {t}") for n, c in RELATIONS.items()]

TO_INTEGER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def width(type_):
    return 1 if type_ == "pred" else int(type_[1:])


def elements(operand):
    return re.findall(r"[^{},|\s]+", operand)


def tabled(scope, operands, type_, template, signature=None):
    packed, t = type_.endswith("x2"), type_.removesuffix("x2")
    names = {"t": t, "n": width(t), "wide": f"{t[0]}{2 * width(t)}"}
    names["bits"] = t if t == "pred" else f"b{width(t)}"
    arity = 1 + len(set(re.findall(r"\{([a-d])\}", template)))
    result, *types = signature.format(**names).split() if signature else [t] * arity
    target, *sources = operands
    if len(sources) != len(types):
        raise PtxError(f"expected {arity} operands")

    def lane(shift):
        values = [scope.read(source, type_, shift) for source, type_ in zip(sources, types)]
        return template.format(**names, **dict(zip("abcd", values)))

    if not packed:
        return scope.write(target, result, lane(0))
    if result == "pred":
        return "".join(map(scope.write, elements(target), ["pred"] * 2, [lane(0), lane(16)]))
    return scope.write(target, "b32", f"BITS_f16({lane(0)}) | (u32)BITS_f16({lane(16)}) << 16")


def pack_or_unpack(scope, operands, bits):
    target, source = operands
    parts = elements(source if "{" in source else target)
    n = int(bits) // len(parts)
    if "{" in source:
        shifted = [f"(u64){scope.read(part, f'b{n}')} << {i * n}" for i, part in enumerate(parts)]
        return scope.write(target, f"b{bits}", " | ".join(shifted))
    whole = scope.read(source, f"b{bits}")
    return "".join(scope.write(p, f"b{n}", f"{whole} >> {i * n}") for i, p in enumerate(parts))


def convert(scope, operands, rounding, saturate, to, from_):
    target, source = operands
    value, n = scope.read(source, from_), width(to)
    if not rounding and (from_[0] == "f") != (to[0] == "f"):
        raise PtxError("a rounding modifier is required")
    if rounding in TO_INTEGER:
        value = f"__builtin_{TO_INTEGER[rounding]}({value})"
    if to[0] != "f" and (saturate or from_[0] == "f"):
        low, high = (-(2 ** (n - 1)), 2 ** (n - 1) - 1) if to[0] == "s" else (0, 2**n - 1)
        if_nan = 2 ** (n - 1) if from_ == "f64" or n == 64 else 0
        value = f"saturated({value}, {low % 2**64}ull, {high}ull, {if_nan}ull)"
    elif saturate:
        value = f"minimum(maximum({value}, 0), 1)"
    if rounding in ("rz", "rm", "rp"):
        nearest = f"BITS_{to}({value})"
        bits = f"directed({nearest}, VALUE_{to}({nearest}), {value}, '{rounding[1]}')"
        return scope.write(target, f"b{n}", bits)
    return scope.write(target, to, value)


def convert_pair(scope, operands):
    target, high, low = operands
    high, low = (f"BITS_f16({scope.read(source, 'f32')})" for source in (high, low))
    return scope.write(target, "b32", f"(u32){high} << 16 | {low}")


def add_with_carry(scope, operands, operation, carry_in, carry_out, bits):
    target, a, b = operands
    terms = [scope.read(a, f"u{bits}"), scope.read(b, f"u{bits}")]
    terms += [scope.read("%carry", "pred")] * bool(carry_in)
    total = (" + " if operation == "add" else " - ").join(terms)
    code = f"u128 total = (u128){total}; " + scope.write(target, f"u{bits}", "total")
    return code + (scope.write("%carry", "pred", f"total >> {bits}") if carry_out else "")


def dot_product(scope, operands, count, half, a_sign, b_sign):
    target, a, b, c = operands
    n, first = 32 // int(count), 2 * (half == "hi")
    terms = [
        f"{scope.read(a, f'{a_sign}{n}', n * i)} * {scope.read(b, f'{b_sign}8', 8 * (first + i))}"
        for i in range(int(count))
    ]
    return scope.write(target, "b32", " + ".join([scope.read(c, "b32"), *terms]))


def access(scope, operands, operation, space, non_coherent, count, kind, bits):
    values, address = operands if operation == "ld" else operands[::-1]
    values, type_ = elements(values), ("s" if kind == "s" else "b") + bits
    size = len(values) * int(bits) // 8
    if len(values) != int(count or 1) or size > 16:
        raise PtxError("bad vector")
    if space == "param":
        pointer = scope.parameter(address, size)
    else:
        where = f"{scope.address(address)}, {size}, {(space or 'generic').upper()}, {scope.line}"
        pointer = f"ptx_load{'_nc' if non_coherent else ''}({where})"
    if operation == "st":
        stored = ", ".join(scope.read(value, type_) for value in values)
        return f"ptx_store({where}, ({type_}[]){{{stored}}});"
    loads = (scope.write(value, type_, f"p[{i}]") for i, value in enumerate(values))
    return f"const {type_} *p = {pointer}; " + "".join(loads)


NUMBER = r"([su](?:8|16|32|64)|f(?:16|32|64))"
ACCESS = r"(ld|st(?!\.param|.*\.nc))(?:\.volatile)?(?:\.(param|global|shared|local))?(\.nc)?"
FAMILIES = [
    (ACCESS + r"(?:\.v([24]))?\.([subf])(8|16|32|64)", access),
    (rf"cvt(?:\.(r[nzmp]i?))?(\.sat)?\.{NUMBER}\.{NUMBER}", convert),
    (r"cvt\.rn\.f16x2\.f32", convert_pair),
    (r"(add|sub)(?=c|\.cc)(c)?(\.cc)?\.[su](32|64)", add_with_carry),
    (r"dp([24])a(?:\.(lo|hi))?\.([su])32\.([su])32", dot_product),
    (r"bra(?:\.uni)?", lambda scope, operands: scope.jump(*operands)),
    (r"brx\.idx(?:\.uni)?", lambda scope, operands: scope.jump_by_index(*operands)),
    (r"bar(?:rier)?(?:\.cta)?\.sync(?:\.aligned)?", lambda scope, operands: scope.wait(*operands)),
    (r"ret|exit", lambda scope, operands: "return 0;"),
    (r"trap", lambda scope, operands: f'ptx_trap({scope.line}, "trap");'),
]


def to_c(scope, opcode, operands):
    if UNPROMISED.fullmatch(opcode):
        raise PtxError("a GPU does not promise the bits of this instruction's result")
    name, _, type_ = opcode.rpartition(".")
    if name == "mov" and "{" in "".join(operands):
        return pack_or_unpack(scope, operands, width(type_))
    for row_name, types, *meaning in ROWS:
        if row_name == name and re.fullmatch(types, type_):
            return tabled(scope, operands, type_, *meaning)
    for pattern, family in FAMILIES:
        if match := re.fullmatch(pattern, opcode):
            return family(scope, operands, *match.groups())
    raise PtxError("unknown instruction")
