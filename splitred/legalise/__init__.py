"""Reduces every scalar op to a small core that each backend emits exactly. See docs/math.md."""

from splitred.legalise.expansion import legalise, legalised, libm_calls

__all__ = ["legalise", "legalised", "libm_calls"]
