"""A sum of any shape, as MLIR text."""


def summing(shape, dims=(0,), element="f32", op="arith.addf", name="main"):
    kept = [n for d, n in enumerate(shape) if d not in dims]
    x, out = (f"tensor<{''.join(f'{n}x' for n in s)}{element}>" for s in (shape, kept))
    return f"""func.func @{name}(%x: {x}, %out: {out}) -> {out} {{
      %r = linalg.reduce {{ {op} }} ins(%x : {x}) outs(%out : {out}) dimensions = {list(dims)}
      return %r : {out}
    }}
    """
