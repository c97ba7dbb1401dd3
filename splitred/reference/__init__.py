"""In: a `Program` and arrays. Out: its results, from NumPy. This defines what a program means."""

from splitred.reference.interpreter import executable_body, flat_body, run, run_many
from splitred.reference.scalars import apply_block

__all__ = ["apply_block", "executable_body", "flat_body", "run", "run_many"]
