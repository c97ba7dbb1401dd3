import json

import numpy as np
import pytest
from click.testing import CliRunner

import splitred as sr
from splitred.cli import main
from splitred.parser.dumps import read_dumps

T = "tensor<4xi32>"


def banner(title):
    return f"// -----// IR Dump {title} //----- //\n"


def callee(op):
    return f"""func.func private @step(%x: {T}) -> {T} {{
  %r = linalg.generic {{indexing_maps = [#map], iterator_types = ["parallel"]}} outs(%x : {T}) {{
  ^bb0(%v: i32):
    %w = arith.{op} %v, %v : i32
    linalg.yield %w : i32
  }} -> {T}
  return %r : {T}
}}
"""


MAP = "#map = affine_map<(d0) -> (d0)>\n"
MAIN = f"""func.func @main(%x: {T}) -> {T} {{
  %r = call @step(%x) : ({T}) -> {T}
  return %r : {T}
}}
"""
REMARK = f"a.mlir:2:1: remark: look\nfunc.func @main(%x: {T}) -> {T} {{\n^\n"


def whole(op):
    body = "".join(f"  {line}\n" for line in (callee(op) + MAIN).splitlines())
    return f"{MAP}module {{\n{body}}}\n\n"


def computed(dump):
    return int(sr.run(sr.parse(dump.text), np.full(4, 3, "i4"))[0])


def verified(tmp_path, *texts):
    for n, text in enumerate(texts):
        (tmp_path / str(n)).write_text(text)
    paths = [str(tmp_path / str(n)) for n in range(len(texts))]
    return CliRunner().invoke(main, ["verify", "--json", *paths], catch_exceptions=False)


def test_a_function_takes_its_place_in_the_module():
    log = banner("After A (a)") + MAIN + REMARK + banner("After A (a)") + MAP + callee("addi")
    log += banner("After B (b)") + whole("muli") + REMARK
    log += banner("After C (c)") + MAP + callee("subi") + "\n" + whole("andi")
    found = [(dump.producer, computed(dump)) for dump in read_dumps(log)]
    assert found == [("A (a)", 6), ("A (a)", 6), ("B (b)", 9), ("C (c)", 0), ("C (c)", 3)]


def test_a_dump_before_a_pass_is_the_output_of_the_pass_before():
    log = banner("Before A (a)") + whole("addi") + banner("Before B (b)") + MAIN
    log += banner("Before B (b)") + MAP + callee("muli") + "\n" + whole("subi")
    found = [(dump.producer, computed(dump)) for dump in read_dumps(log)]
    assert found == [(None, 6), ("A (a)", 9), ("B (b)", 9), ("B (b)", 0)]


def test_a_log_loads_as_its_first_dump_with_its_own_line_numbers():
    log = REMARK + banner("After A (a)") + whole("addi") + banner("After B (b)") + whole("muli")
    assert sr.run(sr.parse(log), np.full(4, 3, "i4"))[0] == 6
    with pytest.raises(sr.InvalidProgram) as caught:
        sr.parse(log.replace("addi %v", "addi %absent"))
    assert "%absent" in log.replace("addi %v", "addi %absent").split("\n")[caught.value.line - 1]


def test_a_file_with_one_banner_keeps_its_text():
    text = banner("After A (a)") + whole("addi")
    assert str(sr.parse(text)) == text


def test_a_dump_that_cannot_be_read_is_a_suspect_only_until_an_equal_one(tmp_path):
    def log(*ops):
        return "".join(banner(f"After P{n}") + whole(op) for n, op in enumerate(ops))

    def outcome(*texts):
        done = verified(tmp_path, *texts)
        return done.exit_code, json.loads(done.stdout)["reason"]

    assert outcome(log("andi", "addf", "ori"))[0] == 0
    assert outcome(log("andi", "ori", "addf"))[0] == 4
    status, reason = outcome(log("andi", "addf", "subi"))
    assert (status, "P2" in reason, "P1" in reason) == (1, True, True)
    assert "changed by P0" in outcome(whole("muli"), log("andi", "ori"))[1]


@pytest.mark.parametrize("text", [whole("addi"), banner("After A") + whole("addi")])
def test_one_program_alone_cannot_be_verified(tmp_path, text):
    done = verified(tmp_path, text)
    assert (done.exit_code, "IR dump" in done.stderr) == (2, True)
