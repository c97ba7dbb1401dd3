"""In: two programs. Out: a `Verdict` on whether they compute the same, from running them."""

from splitred.verify.accuracy import errors_in_ulps
from splitred.verify.domain import random_arguments
from splitred.verify.verdict import Verdict
from splitred.verify.verifier import assert_equivalent, verify

__all__ = ["Verdict", "assert_equivalent", "errors_in_ulps", "random_arguments", "verify"]
