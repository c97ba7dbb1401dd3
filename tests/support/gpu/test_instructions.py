"""The simulator computes what LLVM's CPU back end does, and what the PTX ISA says in corners."""

import ctypes
import itertools

import llvmlite.binding as llvm
import numpy as np
import pytest

from splitred.runtime.cuda.ptx import wrapping
from tests.support.gpu import needs_simulator, simulated_gpu
from tests.support.gpu.driver import DriverError
from tests.support.gpu.harness import compiled, context, load, module, run

pytestmark = needs_simulator
FLOATS = {"half": "f2", "float": "f4", "double": "f8"}


@pytest.fixture(autouse=True)
def in_context():
    simulated_gpu()
    with context():
        yield


def stored_as(scalar):
    return np.dtype(
        FLOATS.get(scalar) or f"i{next(n for n in (1, 2, 4, 8) if 8 * n >= int(scalar[1:]))}"
    )


def operations(scalar, lanes):
    """(result type, IR that makes %r from %x and %y), with no undefined result."""
    of = lambda name: f"<{lanes} x {name}>"  # noqa: E731
    t = of(scalar)
    call = lambda name, *args: f"%r = call {t} @llvm.{name}({t} {f', {t} '.join(args)})"  # noqa: E731
    if scalar in FLOATS:
        same = [f"%r = {op} {t} %x, %y" for op in ("fadd", "fsub", "fmul", "fdiv")]
        same += [call(f, "%x", "%y") for f in ("minimum", "maximum", "minimumnum", "maximumnum")]
        same += [call(f, "%x") for f in ("sqrt", "fabs", "floor", "ceil", "trunc", "roundeven")]
        same += [f"%r = fneg {t} %x", call("copysign", "%x", "%y"), call("fma", "%x", "%y", "%x")]
        tests = [
            f"fcmp {c}"
            for c in ["oeq", "one", "olt", "oge", "ueq", "une", "ule", "ugt", "ord", "uno"]
        ]
        for to in set(FLOATS) - {scalar}:
            op = "fpext" if FLOATS[to] > FLOATS[scalar] else "fptrunc"
            yield to, f"%r = {op} {t} %x to {of(to)}"
        for op, to in itertools.product(["fptosi", "fptoui"], ["i8", "i16", "i32", "i64"]):
            yield to, f"%r = call {of(to)} @llvm.{op}.sat({t} %x)"
    else:
        same = [f"%r = {op} {t} %x, %y" for op in ("add", "sub", "mul", "and", "or", "xor")]
        same += [call(f, "%x", "%y") for f in ("smin", "smax", "umin", "umax", "sadd.sat")]
        same += [call(f, "%x") for f in ("ctpop", "bitreverse")]
        same += [call(f, "%x", "%y", "%y") for f in ("fshl", "fshr")]
        same += [f"%r = call {t} @llvm.{f}({t} %x, i1 0)" for f in ("abs", "ctlz", "cttz")]
        count = f"%n = urem {t} %y, splat ({scalar} {scalar[1:]})"
        same += [f"{count}\n%r = {op} {t} %x, %n" for op in ("shl", "lshr", "ashr")]
        divisor = f"%o = or {t} %y, splat ({scalar} 2)\n%n = and {t} %o, splat ({scalar} -2)"
        for op, by in itertools.product(
            ["sdiv", "udiv", "srem", "urem"], ["%n", f"splat ({scalar} 7)"]
        ):
            same.append(f"{divisor}\n%r = {op} {t} %x, {by}")
        tests = [f"icmp {c}" for c in ["eq", "ne", "slt", "sge", "ule", "ugt"]]
        for op, to in itertools.product(["sitofp", "uitofp"], FLOATS):
            yield to, f"%r = {op} {t} %x to {of(to)}"
    yield from ((scalar, code) for code in same)
    for test in tests:
        yield "i8", f"%c = {test} {t} %x, %y\n%r = sext {of('i1')} %c to {of('i8')}"


def samples(scalar):
    """Every pair of some edge values, then random bits: 1,024 pairs in all."""
    dtype = stored_as(scalar)
    if scalar in FLOATS:
        info = np.finfo(dtype)
        edges = [0.0, 0.5, 1, 2.5, 300, np.inf, np.nan, info.max, info.smallest_subnormal]
        edges += [-edge for edge in edges]
    else:
        top = 2 ** (int(scalar[1:]) - 1)
        edges = [0, 1, -1, 7, -7, top - 1, -top]
    pairs = np.random.default_rng(0).integers(0, 256, (2, 1024 * dtype.itemsize), "u1").view(dtype)
    pairs[:, : len(edges) ** 2] = np.array(list(itertools.product(edges, edges)), dtype).T
    if scalar in FLOATS:
        with np.errstate(invalid="ignore"):
            pairs[np.isnan(pairs)] = np.nan  # what a signalling NaN does is up to the target
    return pairs


@pytest.mark.parametrize(
    ("scalar", "lanes", "cpu"),
    [(scalar, 1, "sm_70") for scalar in [*FLOATS, "i8", "i16", "i24", "i32", "i48", "i64"]]
    + [("i8", 4, "sm_80"), ("i16", 2, "sm_80"), ("half", 2, "sm_80"), ("half", 8, "sm_70")]
    + [("float", 4, "sm_80"), ("double", 2, "sm_80")],
)
def test_compiled_operations_match_the_cpu(scalar, lanes, cpu):
    cases, t = list(operations(scalar, lanes)), f"<{lanes} x {scalar}>"
    kernels = "".join(
        f"""define CONVENTION void @k{k}(ptr %xs, ptr %ys, ptr %rs INDEX
        %px = getelementptr {t}, ptr %xs, i32 %i
        %py = getelementptr {t}, ptr %ys, i32 %i
        %pr = getelementptr <{lanes} x {result}>, ptr %rs, i32 %i
        %x = load {t}, ptr %px
        %y = load {t}, ptr %py
        {code}
        store <{lanes} x {result}> %r, ptr %pr
        ret void }}\n"""
        for k, (result, code) in enumerate(cases)
    )
    thread = ") {\n%i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()"
    ptx = compiled(kernels.replace("CONVENTION", "ptx_kernel").replace("INDEX", thread), cpu)
    on_gpu = load(wrapping(ptx), *(f"k{k}" for k in range(len(cases))))
    host = llvm.parse_assembly(kernels.replace("CONVENTION", "").replace("INDEX", ", i32 %i) {"))
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)  # conversions of half precision
    target = llvm.Target.from_default_triple().create_target_machine(opt=0)
    engine = llvm.create_mcjit_compiler(host, target)
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int)
    x, y = samples(scalar)
    for k, (result, code) in enumerate(cases):
        expected = np.zeros(1024, stored_as(result))
        actual = run(on_gpu[k], x, y, expected, threads=1024 // lanes)[2]
        on_cpu = prototype(engine.get_function_address(f"k{k}"))
        for i in range(1024 // lanes):
            on_cpu(x.ctypes.data, y.ctypes.data, expected.ctypes.data, i)
        np.testing.assert_array_equal(actual, expected, code)
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all(), code


# Instructions, and the bits that the ISA puts in the first operand of the last.
CORNERS = [
    ("shl.b32 %r0, 1, 32", 0),
    ("shr.u64 %d0, -1, 256", 0),
    ("shr.s16 %h0, 0x8000, 65536", 0xFFFF),
    ("shf.l.clamp.b32 %r0, 1, 2, 40", 1),
    ("shf.r.clamp.b32 %r0, 1, 2, 40", 2),
    ("div.s32 %r0, 0x80000000, -1", 0x80000000),
    ("mad.wide.s32 %d0, -2, 0x7FFFFFFF, 1", 3 - 2**32 + 2**64),
    ("mad.hi.u16 %h0, 0xFFFF, 0xFFFF, 3", 1),
    ("add.cc.u64 %d1, -1, 1; addc.u64 %d0, 2, 3", 6),
    ("sub.cc.u32 %r1, 0, 1; subc.cc.u32 %r2, 0, 0; subc.u32 %r0, 9, 3", 5),
    ("bfe.s32 %r0, 0x00000A00, 8, 4", 0xFFFFFFFA),
    ("bfe.s32 %r0, 0x80000000, 40, 4", 0xFFFFFFFF),
    ("bfe.s32 %r0, -1, 4, 0", 0),
    ("bfe.u64 %d0, -1, 60, 0x108", 15),
    ("bfi.b32 %r0, 0xFF, 1, 28, 8", 0xF0000001),
    ("bfind.u32 %r0, 0", 0xFFFFFFFF),
    ("prmt.b32 %r0, 0x03020180, 0x07060504, 0x9871", 0x00FF0701),
    ("dp4a.s32.u32 %r0, 0xFF000002, 0xFF000003, 1000", 751),
    ("dp2a.hi.s32.s32 %r0, 0xFFFF0002, 0x05030000, 0", 1),
    ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
    ("cvt.rzi.s32.f64 %r0, 0d7FF8000000000000", 2**31),
    ("cvt.rzi.u64.f32 %d0, 0f7FC00000", 2**63),
    ("cvt.rzi.u32.f32 %r0, 0fBF800000", 0),
    ("cvt.rzi.s64.f32 %d0, 0f5F000000", 2**63 - 1),
    ("cvt.rni.s32.f32 %r0, 0f40200000", 2),
    ("cvt.rmi.s8.f32 %h0, 0fC3960000", 0xFF80),
    ("cvt.sat.u8.s32 %r0, 300", 255),
    ("cvt.sat.f32.f32 %r0, 0f7FC00000", 0),
    ("cvt.rz.f32.u64 %r0, -1", 0x5F7FFFFF),
    ("cvt.rm.f32.s32 %r0, -16777217", 0xCB800001),
    ("cvt.rp.f32.f64 %r0, 0d0000000000000001", 1),
    ("cvt.rz.f16.f32 %h0, 0f7F000000", 0x7BFF),
    ("cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3C01),  # by way of f32 it would be a tie
    ("cvt.rn.f16x2.f32 %r0, 0f3F800000, 0f40000000", 0x3C004000),
    ("min.f32 %r0, 0f00000000, 0f80000000", 0x80000000),
    ("max.f64 %d0, 0d8000000000000000, 0d0000000000000000", 0),
    ("max.f32 %r0, 0f3F800000, 0f7FC00000", 0x3F800000),
    ("max.NaN.f32 %r0, 0f3F800000, 0fFFC00001", 0x7FFFFFFF),
    ("rcp.rn.f32 %r0, 0f40400000", 0x3EAAAAAB),
    ("st.local.b8 [l+3], 0x80; ld.local.s8 %d0, [l+3]", 2**64 - 128),
    ("cvta.shared.u64 %d1, s; st.b16 [%d1+2], -1; ld.shared.u16 %r0, [s+2]", 0xFFFF),
    ("{ .reg .b16 x; mov.b32 {x, %h1}, 0x10002; } not.b16 %h2, %h1; not.b16 %h0, %h2", 1),
]


def test_corners_of_the_isa():
    lines = []
    for i, (code, _) in enumerate(CORNERS):
        result = code.split(";")[-1].split()[1].rstrip(",")
        bits = {"%h0": 16, "%r0": 32, "%d0": 64}[result]
        lines.append(f"{code}; st.global.b{bits} [%a+{8 * i}], {result};")
    zeros = np.zeros(len(CORNERS), "u8")
    results, _ = run(*load(module("\n".join(lines))), zeros, zeros)
    assert {code: int(bits) for (code, _), bits in zip(CORNERS, results)} == dict(CORNERS)


def test_masked_gather_and_scatter():
    ptx = compiled("""
        define ptx_kernel void @k(ptr %data, ptr %indices) {
        %i = load <4 x i32>, ptr %indices
        %inside = icmp ult <4 x i32> %i, splat (i32 4)
        %from = getelementptr i8, ptr %data, <4 x i32> %i
        %to = getelementptr i8, ptr %data, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
        %v = call <4 x i8> @llvm.masked.gather(<4 x ptr> %from, <4 x i1> %inside, <4 x i8> poison)
        call void @llvm.masked.scatter(<4 x i8> %v, <4 x ptr> %to, <4 x i1> %inside)
        ret void }""")
    data, _ = run(*load(ptx), np.array([10, 11, 12, 13], "i1"), np.array([3, 4, 0, -1], "i4"))
    assert data.tolist() == [13, 11, 10, 13]


def test_a_switch_and_a_constant_table():
    arms = "".join(
        f"b{k}: store volatile i{8 << k % 3} {k + 1}, ptr %p\nret void\n" for k in range(5)
    )
    ptx = compiled(f"""
        @table = private addrspace(1) constant [6 x i32] [i32 4, i32 9, i32 2, i32 3, i32 1, i32 0]
        define ptx_kernel void @k(ptr %out) {{
        %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %p = getelementptr i32, ptr %out, i32 %i
        %q = getelementptr i32, ptr addrspace(1) @table, i32 %i
        %v = load i32, ptr addrspace(1) %q
        switch i32 %v, label %end [{" ".join(f"i32 {k}, label %b{k}" for k in range(5))}]
        {arms}
        end: ret void }}""")
    assert "brx.idx" in ptx
    assert run(*load(ptx), np.zeros(6, "i4"), threads=6)[0].tolist() == [5, 0, 3, 4, 2, 1]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("add.f32 %r0, %r1, %r2", "does not promise"),
        ("mul.f16x2 %r0, %r1, %r2", "does not promise"),
        ("ex2.approx.f32 %r0, %r1", "does not promise"),
        ("div.full.f32 %r0, %r1, %r2", "does not promise"),
        ("add.rn.ftz.f32 %r0, %r1, %r2", "does not promise"),
        ("atom.global.add.u32 %r0, [%a], 1", "does not promise"),
        ("shfl.sync.down.b32 %r0, %r1, 1, 31, -1", "unknown instruction"),
        ("mov.u32 %r0, %laneid", "unknown operand"),
        ("add.s32 %r0, %r1", "expected 3 operands"),
        ("ld.param.u64 %d0, [b+8]", "not within a parameter"),
    ],
)
def test_refusals_name_the_instruction(code, complaint):
    with pytest.raises(
        DriverError, match=f"INVALID_PTX: kernel k, PTX line 10: .*{complaint}"
    ) as e:
        load(module(f"{code};"))
    assert code in str(e.value)
