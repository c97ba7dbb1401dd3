import json
from pathlib import Path

import splitred as sr
from splitred.runtime.cpu.host import host
from splitred.schedule.cpu.tile_model import polly_tiles


def test_the_table_is_that_of_the_api(splitred):
    done = splitred("explain ops/welford.mlir")
    assert done.stdout == f"{sr.explain(sr.load('ops/welford.mlir'))}\n"
    assert "Welford" in done.stdout


def test_json(splitred):
    lines = Path("ops/dynamic_extent.mlir").read_text().partition("linalg.matvec")[0].count("\n")
    assert json.loads(splitred("explain ops/dynamic_extent.mlir --json").stdout) == [
        {
            "op": 0,
            "name": "linalg.matvec",
            "line": lines + 1,
            "iterator_types": ["parallel", "reduction"],
            "extents": [None, None],
            "refusal": None,
            "tiles": None,
            "combiner": "sum",
            "neutral": "-0.0",
            "exact": False,
            "evidence": "proved",
            "guarded": False,
            "formulas": None,
            "error_bound": None,
        }
    ]


def test_a_refusal_is_a_result_and_not_a_failure(splitred):
    done = splitred("explain ops/tanh_cell.mlir --json")
    (row,) = json.loads(done.stdout)
    assert done.exit_code == 0
    assert row["refusal"]["code"] == "order-dependent"
    assert "depends on the order" in row["refusal"]["message"]


def test_a_contraction_shows_its_tiles(splitred):
    t = "tensor<500x500xf32>"
    text = f"""func.func @main(%a: {t}, %b: {t}) -> {t} {{
      %c = linalg.matmul ins(%a, %b : {t}, {t}) outs(%a : {t}) -> {t}
      return %c : {t}
    }}"""

    tiles = json.loads(splitred("explain - --json", text).stdout)[0]["tiles"]

    assert tiles["mc"] % tiles["mr"] == tiles["nc"] % tiles["nr"] == 0
    assert "B" in tiles["packed"]
    *_, ours, pollys = splitred("explain -", text).stdout.splitlines()
    assert f"Kc={tiles['kc']}" in ours
    assert tiles["polly"] == vars(polly_tiles(host(), 4))
    assert pollys.startswith(f"  Polly's model would choose Mr={tiles['polly']['mr']} ")
