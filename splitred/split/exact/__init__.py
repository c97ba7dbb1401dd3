"""Exact sums: what they mean, as ordinary ops on a wide fixed-point integer."""
