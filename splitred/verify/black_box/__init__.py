"""Judging code that can only be run, in its own types: a Python function, or a later stage."""
