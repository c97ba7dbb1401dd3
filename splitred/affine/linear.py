"""The coefficients of a linear expression: what strides and bounds are computed from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from splitred.affine.expr import Binary, Const, Dim, Expr, Kind


@dataclass(frozen=True, slots=True)
class Linear:
    """`constant + sum(coefficient * d<position>)`. Positions ascend; no coefficient is zero."""

    coefficients: Mapping[int, int]
    constant: int

    def __hash__(self) -> int:
        return hash((frozenset(self.coefficients.items()), self.constant))


def linear_form(expr: Expr) -> Linear | None:
    """The coefficients of `expr`, or `None` if it contains a symbol, a division or a `mod`."""
    if isinstance(expr, Dim):
        return Linear({expr.position: 1}, 0)
    coefficients: dict[int, int] = {}
    constant = 0
    pending = [(expr, 1)]
    while pending:
        node, scale = pending.pop()
        if isinstance(node, Dim):
            coefficients[node.position] = coefficients.get(node.position, 0) + scale
        elif isinstance(node, Const):
            constant += scale * node.value
        elif not isinstance(node, Binary):
            return None
        elif node.kind is Kind.ADD:
            pending += (node.left, scale), (node.right, scale)
        elif node.kind is Kind.MUL and isinstance(node.right, Const):
            pending.append((node.left, scale * node.right.value))
        elif node.kind is Kind.MUL and isinstance(node.left, Const):
            pending.append((node.right, scale * node.left.value))
        else:
            return None
    return Linear({dim: factor for dim, factor in sorted(coefficients.items()) if factor}, constant)
