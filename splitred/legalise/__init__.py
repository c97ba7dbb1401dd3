"""In: a `Program`. Out: one with only the scalar ops that every target emits exactly."""

from splitred.legalise.expansion import legalise, legalised, libm_calls

__all__ = ["legalise", "legalised", "libm_calls"]
