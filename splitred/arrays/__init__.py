"""Compiling programs, and showing what they compile to."""
