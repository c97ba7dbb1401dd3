import io
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread
from matplotlib.transforms import Bbox

import splitred as sr
from splitred.display.dataflow import Element, first_result
from splitred.display.groupings import owners_by_form
from splitred.tuning.results import Candidate, Tuning

OPS = Path(__file__).parents[2] / "ops"
quick = settings(derandomize=True, deadline=None, max_examples=25)


def vector_sum(extent, element="f32"):
    x, total = f"tensor<{extent}x{element}>", f"tensor<{element}>"
    add = "arith.addi" if element[0] == "i" else "arith.addf"
    return sr.parse(
        f"""func.func @main(%x: {x}, %init: {total}) -> {total} {{
          %sum = linalg.reduce {{ {add} }} ins(%x : {x}) outs(%init : {total}) dimensions = [0]
          return %sum : {total}
        }}"""
    )


def pixels(figure):
    return imread(io.BytesIO(figure._repr_png_()))


def lines(figure):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


@quick
@given(st.integers(1, 64), st.integers(2, 9))
def test_each_element_goes_to_the_partial_that_the_docs_name(extent, factor):
    covered = range(extent - extent % factor)
    tail = [None] * (extent % factor)

    contiguous, strided, scaling = owners_by_form(extent, factor).values()

    assert contiguous == [k // (extent // factor) for k in covered] + tail
    assert strided == [k % factor for k in covered] + tail
    assert scaling == [k // factor for k in covered] + tail


def test_each_form_is_drawn_under_its_name():
    assert list(owners_by_form(8, 2)) == [
        "contiguous, ratio 2",
        "strided, ratio 2",
        "scaling, chunk 2",
    ]


@quick
@given(st.integers(1, 60), st.lists(st.tuples(st.integers(2, 6), st.booleans()), max_size=2))
def test_adding_along_the_tree_gives_the_bits_of_the_program(extent, splits):
    program = vector_sum(extent)
    for ratio, strided in splits:
        program = sr.split_reduction(program, ratio, inner_parallel=strided)
    rng = np.random.default_rng(extent)
    arrays = (rng.normal(size=extent) * 10 ** rng.uniform(0, 3, extent)).astype("f4"), np.float32(1)

    def value(node):
        if isinstance(node, Element):
            return arrays[node.argument][node.index]
        return sum(map(value, node.sources), np.float32(0))

    assert value(first_result(program)) == sr.run(program, *arrays)


def test_a_tree_names_its_leaves_and_counts_its_longest_chain():
    (axes,) = sr.display.summation_tree(
        sr.split_reduction(vector_sum(7), 2, inner_parallel=True)
    ).axes

    assert " ".join(text.get_text() for text in axes.texts) == "init x0 x2 x4 x1 x3 x5 x6"
    assert axes.get_title() == "the longest chain has 6 steps"  # 3 in a partial, 2 to merge, a tail


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("data", "init data0 data1"),
        ("arg0", "init arg0[0] arg0[1]"),
        ("7", "in1 in0[0] in0[1]"),
        ("a_very_long_name", "in1 in0[0] in0[1]"),
    ],
)
def test_leaves_are_named_after_the_arguments(name, labels):
    program = sr.parse(str(vector_sum(2)).replace("%x", f"%{name}"))

    (axes,) = sr.display.summation_tree(program).axes

    assert " ".join(text.get_text() for text in axes.texts) == labels


@pytest.mark.parametrize("path", sorted(OPS.glob("*.mlir")), ids=lambda path: path.stem)
def test_any_program_is_drawn_or_refused(path):
    try:
        figure = sr.display.summation_tree(sr.load(path))
    except sr.Unsupported as error:
        assert "picture" in str(error) or "draw" in str(error) or "tree" in str(error)
    else:
        assert figure.axes[0].texts


def test_errors_are_those_of_a_stalled_sum():
    # In f16, 2048 + 1 rounds to 2048. The true sum is 8192, where an ulp is 8.
    figure = sr.display.error_against_ratio(
        vector_sum(8192, "f16"), np.ones(8192, "f2"), 0.0, ratios=[4, 2]
    )

    assert lines(figure) == {
        "unsplit (768)": [[0, 768], [1, 768]],
        "contiguous": [[2, 512], [4, 0]],
        "strided": [[2, 512], [4, 0]],
        "exact (0)": [[0, 0], [1, 0]],
    }


def test_errors_in_f64_are_against_the_exact_sum():
    x = [2.0**53] + [1.0] * 7  # the sum is a tie, which goes to 2**53 + 8; an ulp is 2
    drawn = lines(sr.display.error_against_ratio(vector_sum(8, "f64"), x, 0.0, ratios=[2]))

    assert (drawn["unsplit (4)"][0], drawn["contiguous"]) == ([0, 4], [[2, 2]])


@pytest.mark.parametrize(
    ("partial_type", "title"),
    [
        (None, "f16 result"),
        ("f32", "f16 result, f32 partials"),
        (np.float32, "f16 result, f32 partials"),
        ("exact", "f16 result, exact partials"),
    ],
)
def test_an_error_plot_is_titled_with_its_types(partial_type, title):
    figure = sr.display.error_against_ratio(
        vector_sum(4, "f16"), np.ones(4, "f2"), 0.0, partial_type=partial_type
    )

    assert figure.axes[0].get_title() == title


def test_ratios_are_by_default_the_powers_of_two_below_the_extent():
    figure = sr.display.error_against_ratio(vector_sum(32), np.ones(32, "f4"), 0.0)

    assert [ratio for ratio, _ in lines(figure)["contiguous"]] == [2, 4, 8, 16]


def test_a_tuning_is_plotted_in_milliseconds_with_the_best_ringed(tuning):
    drawn = lines(sr.display.time_against_error(tuning))

    assert drawn["unsplit"] == [[70, 8]]
    assert drawn["scaling"] == [[0, 2]]
    assert drawn["best"] == drawn["strided"] == [[3, 1]]


@pytest.mark.parametrize("spread", [0, 0.02, 0.2, 1])
@pytest.mark.parametrize("seed", range(2))
def test_labels_cover_no_point_and_no_other_label(spread, seed):
    rng = np.random.default_rng(seed)
    splits = [(form, 4**n) for form in ("contiguous", "inner_parallel") for n in range(1, 5)]
    splits += [("scaling", chunk) for chunk in (256, 2048, 32768, 131072)]
    measured = [1e-4, 2] * np.exp(rng.normal(0, spread, (len(splits), 2)))
    rows = [("unsplit", None, 1e-3, 70.0), *((*a, *b) for a, b in zip(splits, measured))]
    tuning = Tuning(tuple(Candidate(None, None, *row, 0, True) for row in rows))

    figure = sr.display.time_against_error(tuning)
    pixels(figure)

    (axes,) = figure.axes
    labels = [text for text in axes.texts if text.get_text()]
    assert [(text.get_text(), text.xy) for text in labels] == [
        (str(factor), (error, time * 1e3)) for _, factor, time, error in rows[1:]
    ]
    boxes = [text.get_window_extent() for text in labels]
    spots = [axes.transData.transform(xy) for line in axes.lines for xy in line.get_xydata()]
    markers = [Bbox([spot - 4, spot + 4]) for spot in spots]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert not any(box.count_overlaps(markers) for box in boxes)
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_pictures_have_ink_on_a_clear_background(tuning):
    for figure in (
        sr.display.partials(3, 4),
        sr.display.summation_tree(vector_sum(1)),
        sr.display.error_against_ratio(vector_sum(8, "f16"), np.full(8, 7e3, "f2"), 0.0),
        sr.display.time_against_error(tuning),
    ):
        opacity = pixels(figure)[..., 3]
        assert np.median(opacity) == 0
        assert opacity.max() == 1


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("partials", (65, 4), sr.BadArgument, "from 1 to 64"),
        ("partials", (8.0, 4), sr.BadArgument, "whole number"),
        ("partials", (8, 1), sr.BadArgument, "ratio"),
        ("summation_tree", ("text",), sr.BadArgument, "expected a Program"),
        ("summation_tree", (vector_sum(100),), sr.Unsupported, "up to 64 elements"),
        ("summation_tree", (vector_sum(10**9),), sr.Unsupported, "up to 10,000 steps"),
        ("summation_tree", (vector_sum("?"),), sr.Unsupported, "static shapes"),
        ("error_against_ratio", (vector_sum(2, "i32"), [1, 2], 0), sr.BadArgument, "float"),
        ("error_against_ratio", (vector_sum(2),), sr.BadArgument, "takes 2 argument"),
        ("time_against_error", ([],), sr.BadArgument, "result of sr.tune"),
    ],
)
def test_bad_arguments_are_named(name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(sr.display, name)(*arguments)
