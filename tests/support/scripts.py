"""The text of transform scripts."""

import splitred as sr
from splitred.split.script import apply_script

ANY = "!transform.any_op"


def match(filters, result="%m", within="%root"):
    return f"{result} = transform.structured.match {filters} in {within} : ({ANY}) -> {ANY}"


def structured(text, result="%s", handles=1):
    """`text` starts with the op's name, without its dialect."""
    group = f"{result}:{handles}" if handles > 1 else result
    return f"{group} = transform.structured.{text} : ({ANY}) -> ({', '.join([ANY] * handles)})"


def split(options="{split_factor = 4}", result="%s:4", target="%m"):
    signature = f"({ANY}) -> ({', '.join([ANY] * 4)})"
    return f"{result} = transform.structured.split_reduction {target} {options} : {signature}"


def scripted(*steps, payload):
    body = "\n    ".join(steps)
    return f"""{payload}
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: {ANY} {{transform.readonly}}) {{
    {body}
    transform.yield
  }}
}}
"""


def applied(text):
    return apply_script(sr.parse(text)).program
