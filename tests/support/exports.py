"""Programs with the reductions of IREE's and torch-mlir's own dialects."""


def tensor(shape, element):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def without(shape, dim):
    return [*shape[:dim], *shape[dim + 1 :]]


def function(op, ins, outs, region, extra=(), after=""):
    """`op` applied to the arguments: those of `ins`, of `outs`, and then `extra`."""
    types = [*ins, *outs, *extra]
    names = [f"%x{n}" for n in range(len(types))]
    results = ", ".join(f"%r#{n}" for n in range(len(outs)))
    given, inits = ", ".join(names[: len(ins)]), ", ".join(names[len(ins) :][: len(outs)])
    arguments, last, (*lines, yielded) = map(": ".join, zip(names, types)), ", ".join(outs), region
    body = "\n    ".join([*lines, f"{op.partition('.')[0]}.yield {yielded}"])
    return f"""func.func @main({", ".join(arguments)}) -> ({last}) {{
  %r:{len(outs)} = {op} ins({given} : {", ".join(ins)}) outs({inits} : {last}) {after} {{
    {body}
  }} -> {last}
  return {results} : {last}
}}
"""


def comparing(test, t):
    name = "cmpf" if "f" in t else "cmpi"
    return [f"^bb0(%a: {t}, %b: {t}):", f"%c = arith.{name} {test}, %a, %b : {t}", "%c : i1"]


def scan(shape, dim, op, t, inclusive=True, dialect="iree_linalg_ext"):
    head = f"{dialect}.scan dimension({dim}) inclusive({str(inclusive).lower()})"
    region = [f"^bb0(%a: {t}, %b: {t}):", f"%c = arith.{op} %a, %b : {t}", f"%c : {t}"]
    whole = tensor(shape, t)
    return function(head, [whole], [whole, tensor(without(shape, dim), t)], region)


def arg_compare(shape, dim, test, t, places="i32", given=False, base=False):
    ins = [tensor(shape, t), *[tensor(shape, places)] * given]
    outs = [tensor(without(shape, dim), own) for own in (t, places)]
    head, after = f"iree_linalg_ext.arg_compare dimension({dim})", "index_base(%x3 : index)" * base
    return function(head, ins, outs, comparing(test, t), ["index"] * base, after)


def topk(shape, dim, k, test, t, given=False):
    ins = [tensor(shape, t), *[tensor(shape, "i32")] * given]
    outs = [tensor([*shape[:dim], k, *shape[dim + 1 :]], own) for own in (t, "i32")]
    return function(f"iree_linalg_ext.topk dimension({dim})", ins, outs, comparing(test, t))


def attention(axes, extents, t="f32", mask=None, brackets="{}", score="%s"):
    """`axes` names those of the queries, keys, values, any mask, and the result, a letter each."""
    q, k, v, *rest = axes.split()
    operands, loops = [q, k, v, "", *rest], ", ".join(extents)
    maps = ", ".join(f"affine_map<({loops}) -> ({', '.join(own)})>" for own in operands)
    elements = [t] * 4 + [mask] * bool(mask) + [t]
    types = [tensor(map(extents.get, x), e) if x else e for x, e in zip(operands, elements)]
    head = f"iree_linalg_ext.attention {brackets[0]}indexing_maps = [{maps}]{brackets[1]}"
    region = [
        "^bb0(%s: f32):",
        *[f"%t = {score}"] * (score != "%s"),
        f"%{'st'[score != '%s']} : f32",
    ]
    return function(head, types[:-1], types[-1:], region)
