"""Python to IR."""
