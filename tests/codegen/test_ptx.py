"""PTX, with no GPU: NVIDIA's assembler takes it, and it has the form that speed and bits need."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitred as sr
from benchmarks.gpu.workloads import scaled_workloads
from benchmarks.workloads import WORKLOADS
from splitred.compiler import pipeline
from splitred.ir import If, Program
from splitred.ir.rewriting import replace_ops
from splitred.loops.printer import print_loops
from splitred.plan.planner import Order
from splitred.runtime.cuda.ptx import to_ptx
from splitred.targets import cuda_target
from tests.support import oracle
from tests.support.gpu import assemble, needs_ptxas
from tests.support.mlir import needs_mlir
from tests.support.native import runs, small_gpu, specialised
from tests.support.random_ops import assert_same
from tests.support.random_programs import random_program

LARGE = {name: workload.text for name, workload in scaled_workloads().items()}
PROGRAMS = {f"{name}-1GiB": text for name, text in LARGE.items()}
PROGRAMS |= {name: workload.path.read_text() for name, workload in WORKLOADS.items()}


def module_of(program, shapes=None):
    return specialised(cuda_target(), program, shapes).emit()


def without_fallbacks(program):
    """The launches that work on everyday data: those of the plan in which every guard holds."""

    def taken(op):
        if not isinstance(op, If):
            return None
        return [replace(op, regions=(op.regions[0],) * 2)]

    target = cuda_target()
    plan = pipeline(program, target).program.function.body
    compiled = pipeline(Program.of(replace_ops(plan, taken)), target, Order.AS_WRITTEN)
    return compiled.specialise(compiled.only_instance).emit()


@needs_ptxas
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_workload_assembles_without_spills(name):
    ptx = sr.lower(sr.parse(PROGRAMS[name]), to="ptx")

    kernels = assemble(ptx).values()

    assert kernels and not any(kernel.stack_bytes for kernel in kernels)
    assert not re.search(r"\b(atom|red)\.|\.approx|\.ftz|\b(add|sub|mul)\.f\d", ptx)


@needs_ptxas
@pytest.mark.parametrize(
    ("capability", "card"), [((7, 0), "sm_70"), ((7, 5), "sm_75"), ((12, 0), "sm_120")]
)
def test_it_assembles_for_old_and_new_cards(capability, card):
    assert assemble(to_ptx(module_of(sr.parse(LARGE["logsumexp"])).text, capability), card)


@pytest.mark.parametrize("name", sorted(set(LARGE) - {"matmul", "min_plus"}))
def test_large_reductions_fill_the_card_with_16_byte_loads_and_keep_partials_on_chip(name):
    program = sr.parse(LARGE[name])
    module = module_of(program)

    assert module.steps[0].blocks >= 1024 and len(without_fallbacks(program).steps) <= 8
    first = to_ptx(module.text).split(".entry")[1]
    assert set(re.findall(r"ld\.global\.nc\.(\S+)", first)) == {"v4.b32"}
    assert module.memory.shared_bytes < 2**30 // 50


@pytest.mark.parametrize("name", ["variance", "logsumexp"])
def test_a_chain_reads_its_input_in_one_launch_and_its_fallback_fills_the_card_too(name):
    def readers(module):
        return [
            launch.blocks for launch in module.steps if module.arguments[0] in launch.parameters
        ]

    program = sr.parse(LARGE[name])

    assert len(readers(without_fallbacks(program))) == 1
    assert min(readers(module_of(program))) >= 1024


def test_a_product_is_fused_only_where_the_plan_says_so():
    program = sr.from_einsum("k,k->", (4096,), (4096,))

    assert "fma.rn.f32" in sr.lower(program, to="ptx")
    unfused = sr.lower(program, to="ptx", plan=False)
    assert "mul.rn.f32" in unfused and "fma" not in unfused


@needs_ptxas
def test_16_bit_negations_are_written_as_products_which_ptxas_wraps():
    program = sr.generic(
        lambda x, y, _: np.maximum(abs(x), -y) ^ (x - y),
        ins=["64xi16"] * 2,
        outs=["64xi16"],
        indexing_maps=["(i) -> (i)"] * 3,
        iterator_types=["parallel"],
    )

    ptx = sr.lower(program, to="ptx")

    assert assemble(ptx) and "mad.lo.s16" in ptx
    assert not re.search(r"(abs|neg|sub)\.s16", ptx)


@needs_ptxas
def test_a_grid_stays_within_its_limit():
    module = module_of(sr.from_einops("r c -> r", "max", (2**40, 2), dtype="i8"))

    assert [launch.blocks for launch in module.steps] == [2**31 - 1]
    assert assemble(to_ptx(module.text))


def test_the_gpu_s_plan_is_a_program_of_its_own():
    program = sr.from_einops("k ->", "sum", (1 << 20,))
    x = np.random.default_rng(0).standard_normal(1 << 20, "f4")

    plan = sr.parse(sr.lower(program, to="plan", target="cuda"))

    # The same sum, written out: blocks of four steps of 1,024 lanes, and then a tree in f64.
    def in_order(values, axis):
        return np.add.accumulate(values, axis).take(-1, axis)

    lanes = in_order(x.reshape(256, 4, 32, 32), 1).astype("f8")
    blocks = in_order(in_order(lanes, 1), 1).astype("f4").astype("f8")
    total = in_order(in_order(in_order(blocks.reshape(4, 8, 8), 0), 0), 0)
    assert sr.run(plan, x) == total.astype("f4")


def test_a_call_of_the_c_library_is_refused_with_its_place():
    program = sr.parse("""func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %r = math.tan %x : tensor<8xf32>
      return %r : tensor<8xf32>
    }""")

    with pytest.raises(sr.Unsupported, match=r"C library's tan") as caught:
        sr.lower(program, to="ptx")
    assert caught.value.line == 2


@needs_mlir
@runs(8)
@given(st.randoms(use_true_random=True))
def test_mlir_computes_the_same_from_the_plan_and_from_the_loops(random):
    program, arguments = random_program(random)
    plan, loops = pipeline(program, small_gpu()).program, specialised(small_gpu(), program).loops
    for text in (str(plan), print_loops(loops)):
        assert_same(oracle.run(text, arguments), sr.run(program, *arguments))


@pytest.mark.parametrize(
    ("pattern", "shapes"),
    [
        ("abc->b", [(1 << 20, 64, 3)]),
        ("abc->b", [(4, 3, 1 << 24)]),
        ("abc->b", [(256, 2048, 49)]),
        ("abc->ca", [(512, 1024, 512)]),
        ("ab->b", [(1 << 20, 257)]),
        ("mk,kn->mn", [(16, 8192), (8192, 8192)]),
        ("mk,nk->mn", [(16, 1 << 22), (16, 1 << 22)]),
        ("mk,nk->mn", [(4, 4096), (14336, 4096)]),
        ("mk,nk->mn", [(7, 4096), (128256, 4096)]),
        ("mk,kn->mn", [(1000, 1 << 20), (1 << 20, 1000)]),
    ],
)
@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
def test_awkward_shapes_get_many_blocks_and_little_workspace(pattern, shapes, is_dynamic):
    declared = [[None] * len(shape) for shape in shapes] if is_dynamic else shapes

    module = module_of(sr.from_einsum(pattern, *declared), shapes)

    assert max(launch.blocks for launch in module.steps) >= (32 if is_dynamic else 1024)
    share = 5 if is_dynamic else 7  # a dynamic loop has a tail, with a tensor of its own
    assert module.memory.shared_bytes <= sum(4 * np.prod(shape) for shape in shapes) / share


@pytest.mark.parametrize("dtype", ["i1", "f16", "f64"])
@pytest.mark.parametrize("name", ["sum", "argmax", "var"])
@pytest.mark.parametrize("shape", [(1, 1 << 28), (16384, 16384), (65536, 4096), (1 << 20, 256)])
def test_partials_stay_in_shared_memory_whatever_the_types(dtype, name, shape):
    module = module_of(sr.from_einops("r c -> r", name, shape, dtype=dtype))

    assert module.memory.shared_bytes <= module.arguments[0].nbytes / 16


@pytest.mark.parametrize("rows", [3, 16, 64, 1024])
def test_operands_that_lie_along_k_get_16_byte_loads(rows):
    ptx = sr.lower(sr.from_einsum("mk,nk->mn", (rows, 1 << 16), (1024, 1 << 16)), to="ptx")

    assert set(re.findall(r"ld\.global\.nc\.(\S+)", ptx)) == {"v4.b32"}
