"""Kernels on disk: a hit needs no compiler, and a fault costs only a recompile."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import splitred as sr
from splitred import compiler, limits
from splitred.runtime.cache import cached


@pytest.fixture
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLITRED_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: sorted(tmp_path.glob("cache/*/*"))


def test_a_new_process_finds_its_kernel_without_importing_the_compiler(entries):
    code = """import sys, numpy as np, splitred as sr
x = np.ones((9, int(sys.argv[1])), "u1")
print(sr.reduce(x, "i k -> i", "sum")[:1].__repr__(), "splitred.ir" in sys.modules)"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", code, length], text=True).strip()
        for length in ("300", "411")
    )

    assert first == "array([300], dtype=uint64) True"
    assert second == "array([411], dtype=uint64) False"


def test_a_hit_skips_planning_and_other_options_miss(entries, monkeypatch):
    program, x = sr.from_einsum("k->", (999,)), np.arange(999, dtype="f4")
    sr.compile(program)
    monkeypatch.setattr(compiler, "planned", None)

    assert sr.compile(sr.parse(str(program)))(x) == 999 * 499
    for options in ({"plan": False}, {"batch_invariant": True}, {"threads": 77}):
        with pytest.raises(TypeError):
            sr.compile(program, **options)


def test_a_hit_skips_planning_for_dynamic_shapes_too(entries, monkeypatch):
    program = sr.from_einsum("k->", (None,))
    sr.compile(program)(np.ones(50, "f4"))
    monkeypatch.setattr(compiler, "planned", None)

    assert sr.compile(program)(np.ones(777, "f4")) == 777


def test_a_new_process_finds_a_loop_without_proving_its_merge_again(entries):
    code = """import sys, numpy as np, splitred as sr
print(sr.fold(lambda s, x: x - s, 0, np.arange(int(sys.argv[1]))), "z3" in sys.modules)"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", code, length], text=True).split()
        for length in ("10000", "12000")
    )

    assert (first[0], second) == ("5000", ["6000", "False"])


def test_a_failed_check_of_a_cached_kernel_names_its_place(entries):
    text = """func.func @main(%x: tensor<3xf32>, %i: index) -> f32 {
      %r = tensor.extract %x[%i] : tensor<3xf32>
      return %r : f32
    }"""
    for _ in range(2):
        with pytest.raises(sr.BadArgument, match="extent is 3") as caught:
            sr.compile(sr.parse(text))([1, 2, 3], 3)
        assert caught.value.line == 2


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"?"])
def test_a_damaged_entry_is_made_again(entries, damage):
    cached("request", lambda: b"first")
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))

    assert cached("request", lambda: b"second") == b"second"
    assert cached("request", lambda: b"third") == b"second"


def test_an_entry_under_another_s_name_is_not_used(entries):
    cached("a", lambda: b"a"), cached("b", lambda: b"b")
    ours, theirs = entries()
    ours.write_bytes(theirs.read_bytes())

    assert (cached("a", lambda: b"a"), cached("b", lambda: b"b")) == (b"a", b"b")


def test_the_folder_is_private_and_is_not_used_otherwise(entries):
    cached("request", lambda: b"first")
    folder = entries()[0].parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700

    folder.chmod(0o777)
    assert cached("request", lambda: b"second") == b"second"


def test_a_full_disk_leaves_no_file(entries, monkeypatch):
    def write_half(path, data):
        path.touch()
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(Path, "write_bytes", write_half)

    assert cached("request", lambda: b"data") == b"data" and not entries()


@pytest.mark.parametrize("folder", ["", "file/cache"], ids=["turned off", "cannot be made"])
def test_without_a_folder_each_request_is_made(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPLITRED_CACHE_DIR", folder)
    Path("file").touch()

    assert [cached("request", lambda n=n: bytes(n)) for n in (1, 2)] == [bytes(1), bytes(2)]
    assert os.listdir() == ["file"]


def test_the_least_recently_used_entries_make_room(entries, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CACHE_BYTES", 8000)
    for n in range(30):
        for entry in entries():
            os.utime(entry, (0, entry.stat().st_mtime - 1))
        cached(str(n), lambda: bytes(900)), cached("favourite", lambda n=n: bytes([n]))

    assert 7000 < sum(entry.stat().st_size for entry in entries()) <= 8000
    assert cached("favourite", bytes) == bytes([0]) and cached("0", bytes) == b""


def test_writers_at_once_never_show_part_of_an_entry(entries):
    def read(n):
        return cached(str(n // 8), lambda: bytes([n]) * 500_000)

    with ThreadPoolExecutor(8) as pool:
        assert all(data == data[:1] * 500_000 for data in pool.map(read, range(80)))
    assert len(entries()) == 10
