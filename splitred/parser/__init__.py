"""In: MLIR text. Out: a `Program`."""

from splitred.parser.entry import affine_map, load, parse, parse_bytes, parse_text, parse_type

__all__ = ["affine_map", "load", "parse", "parse_bytes", "parse_text", "parse_type"]
