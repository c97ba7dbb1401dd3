"""The NumPy executor: the definition of what a Program means."""

from splitred.reference.interpreter import executable_body, flat_body, run, run_many
from splitred.reference.scalars import apply_block

__all__ = ["apply_block", "executable_body", "flat_body", "run", "run_many"]
