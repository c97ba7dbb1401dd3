"""In: programs, splits and tunings. Out: pictures of them, for light and dark themes.

All but `diff` return a matplotlib `Figure`, and need the `notebook` extra.
"""

from splitred.display.diffs import diff
from splitred.display.groupings import partials, summation_tree
from splitred.display.plots import error_against_ratio, time_against_error

__all__ = ["diff", "error_against_ratio", "partials", "summation_tree", "time_against_error"]
