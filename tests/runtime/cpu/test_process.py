"""How kernels behave in a process: threads, forks, signals and the floating-point mode."""

import os
import platform
import subprocess
import sys
import textwrap

import pytest

from splitred.runtime.cpu.cores import usable_cores


def in_a_process(script, **environment):
    setup = """import os, threading, time, numpy as np, splitred as sr
program, x = sr.from_einsum("ik->i", (6, 50000)), np.ones((6, 50000), "f4")
compilers = set()  # Python's threads, which linger for a moment after they are joined
threading.setprofile(lambda *_: compilers.add(str(threading.get_native_id())))
def tasks(): return set(os.listdir("/proc/self/task")) - compilers
def threads(): return len(tasks())
"""
    done = subprocess.run(
        [sys.executable, "-c", setup + textwrap.dedent(script)],
        env={**os.environ, **environment}, capture_output=True, text=True, timeout=120,
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.split()


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


@on_linux
def test_a_forked_child_starts_workers_of_its_own_and_both_exit_cleanly():
    script = """
        import atexit, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        kernel = sr.compile(program, threads=3)
        kernel(x)
        if os.fork() == 0:
            print(kernel(x)[0], threads(), flush=True)
            os._exit(0)
        os.wait()
        atexit.register(lambda: print(kernel(x)[0]))
    """
    assert in_a_process(script) == ["50000.0", "3", "50000.0"]


@on_linux
@pytest.mark.parametrize(
    ("prelude", "variable", "workers"),
    [("", "3", "2"), ("os.sched_setaffinity(0, [core])", "", "0")],
)
def test_the_default_thread_count_follows_the_variable_or_the_affinity(prelude, variable, workers):
    script = f"""
        core = min(os.sched_getaffinity(0))
        {prelude}
        before = threads()
        sr.compile(program)(x)
        print(threads() - before)
    """
    assert in_a_process(script, SPLITRED_NUM_THREADS=variable) == [workers]


@on_linux
def test_idle_workers_fall_asleep():
    script = """
        before = tasks()
        sr.compile(program, threads=2)(x)
        (worker,) = tasks() - before
        while open(f"/proc/self/task/{worker}/stat").read().rpartition(")")[2].split()[0] != "S":
            time.sleep(0.01)
        print("asleep")
    """
    assert in_a_process(script) == ["asleep"]


@on_linux
def test_a_worker_that_leaves_the_caller_s_core_may_still_use_every_core():
    script = """
        def wait_until_asleep():
            while open(f"/proc/self/task/{worker}/stat").read().rpartition(")")[2][1] != "S":
                time.sleep(0.002)

        allowed, before, kernel = os.sched_getaffinity(0), tasks(), sr.compile(program, threads=2)
        kernel(x)
        (worker,) = map(int, tasks() - before)
        os.sched_setaffinity(0, [min(allowed)])
        for _ in range(10):
            wait_until_asleep()
            os.sched_setaffinity(worker, [min(allowed)])
            kernel(x)
            wait_until_asleep()
            os.sched_setaffinity(worker, allowed)
            for _ in range(200):
                kernel(x)
        wait_until_asleep()
        print(os.sched_getaffinity(worker) == allowed)
    """
    assert in_a_process(script) == ["True"]


@on_linux
def test_a_small_call_leaves_the_workers_that_it_does_not_need_asleep():
    script = """
        def switches(worker):
            status = open(f"/proc/self/task/{worker}/status").read()
            return [line for line in status.splitlines() if "ctxt_switches" in line]

        def state(worker):
            return open(f"/proc/self/task/{worker}/stat").read().rpartition(")")[2].split()[0]

        before = tasks()
        small = sr.compile(sr.from_einsum("ik->i", (64, 1100)), threads=8)
        small(x.reshape(-1)[:70400].reshape(64, 1100))
        needed = tasks() - before
        sr.compile(sr.from_einsum("ik->i", (64, 50000)), threads=8)(np.ones((64, 50000), "f4"))
        others = sorted(tasks() - before - needed)
        while any(state(worker) != "S" for worker in others * 50):
            time.sleep(0.01)
        found, states = list(map(switches, others)), set()
        for _ in range(100):
            small(x.reshape(-1)[:70400].reshape(64, 1100))
            states.update(map(state, others))
        print(len(needed), len(others), *states, found == list(map(switches, others)))
    """
    assert in_a_process(script) == ["1", "6", "S", "True"]


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "5000 100000"}, 1),
        ("3:cpuset:/x\n2:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "400000"}, 4),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        (None, {}, 64),
    ],
)
def test_a_container_s_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    files = {**files, "cpu/cpu.cfs_period_us": "100000"}
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    assert usable_cores(tmp_path) == cores


@on_linux
@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's MXCSR")
@pytest.mark.parametrize("mode", [0x9FC0, 0x5F80], ids=["flush-to-zero", "round-upward"])
def test_results_ignore_the_caller_s_floating_point_mode_and_leave_it_as_it_was(mode):
    script = f"""
        import ctypes
        libc, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
        tiny = np.ones(1 << 20, "i4").view("f4")  # the least subnormal, whose sums are exact
        noise = np.random.default_rng(0).random(1 << 20, "f4")

        def results():
            scaled = sr.generic(
                lambda x, total: total + x * 1e-40, ins=[f"{{1 << 20}}xf32"], outs=["f32"],
                indexing_maps=["(k) -> (k)", "(k) -> ()"], iterator_types=["reduction"])
            found = [str(sr.parse(str(scaled))), str(scaled), sr.lower(scaled, to="plan")]
            for threads in (2, 1):
                total = sr.compile(sr.from_einsum("k->", tiny.shape), threads=threads)
                found += [total(x).view("i4").item() for x in [tiny, noise] * 20]
                found.append(sr.compile(scaled, threads=threads)(noise, 0).view("i4").item())
            return [*found, sr.run(total.program, tiny).view("i4").item()]

        libc.fegetenv(environment)
        usual, environment[7] = environment[7], {mode}
        libc.fesetenv(environment)
        first = results()
        libc.fegetenv(environment)
        left, environment[7] = environment[7] & ~0x3F, usual
        libc.fesetenv(environment)
        print(first == results(), first[3], left)
    """
    assert in_a_process(script) == ["True", str(1 << 20), str(mode)]


@pytest.mark.parametrize(
    "lock", ["splitred.forking.NO_FORK", "llvmlite.binding.ffi.lib._lock", "computing_a_property()"]
)
def test_a_child_forked_while_another_thread_holds_a_lock_can_compile(lock):
    script = f"""
        import contextlib, signal, threading, warnings, llvmlite.binding, splitred.forking
        warnings.simplefilter("ignore", DeprecationWarning)
        sr.compile(program)
        is_held = threading.Event()

        class Slow:
            @property
            def results(self):
                is_held.set()
                time.sleep(0.5)
                return ()

        @contextlib.contextmanager
        def computing_a_property():
            type(sr.affine_map("(i) -> (i)")).used_dims.__get__(Slow(), Slow)
            yield

        def hold():
            with {lock}:
                is_held.set()
                time.sleep(0.5)

        threading.Thread(target=hold).start()
        is_held.wait()
        if os.fork() == 0:
            signal.alarm(60)
            print(sr.reduce(x, "i k -> i", "mean")[0], flush=True)
            os._exit(0)
        os.wait()
    """
    assert in_a_process(script) == ["1.0"]


def pairs(*iterators):
    """10**12 steps of a sum over two vectors, which would take hours."""
    kept = ", ".join(name for name, kind in zip("ij", iterators) if kind == "parallel")
    out = "?xf32" if kept else "f32"
    return f"""sr.generic(
            lambda x, y, total: total + np.sin(x * y), ins=["?xf32"] * 2, outs=[{out!r}],
            indexing_maps=["(i, j) -> (i)", "(i, j) -> (j)", "(i, j) -> ({kept})"],
            iterator_types={list(iterators)})"""


COUNTING = """sr.parse('''func.func @main(%n: index, %x: f32) -> f32 {
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %r = scf.for %i = %zero to %n step %one iter_args(%sum = %x) -> f32 {
            %next = arith.addf %sum, %x : f32
            scf.yield %next : f32
          }
          return %r : f32
        }''')"""
ENDLESS = {
    "many tasks": (pairs("reduction", "reduction"), "threads=2", "long, long, 0"),
    "one thread": (pairs("reduction", "reduction"), "threads=1", "long, long, 0"),
    "no tasks": (pairs("reduction", "reduction"), "plan=False", "long, long, 0"),
    "long tasks": (pairs("parallel", "reduction"), "plan=False, threads=2", "long, long, long"),
    "scf.for": (COUNTING, "", "10**15, 1"),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_signal_handler_runs_during_a_kernel_and_its_exception_stops_it(name):
    source, options, arguments = ENDLESS[name]
    script = f"""
        import signal
        kernel, long = sr.compile({source}, {options}), np.ones(10**6, "f4")
        calls = []

        def handler(_, frame):
            calls.extend([1] * (frame.f_code.co_name == "run"))
            if len(calls) == 3:  # the kernel went on after the first two
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        try:
            kernel({arguments})
        except KeyboardInterrupt:
            print(sr.compile(program, threads=2)(x)[0])
    """
    assert in_a_process(script) == ["50000.0"]


def test_the_interpreter_exits_while_a_daemon_thread_calls_kernels():
    script = """
        import threading
        kernel = sr.compile(program, threads=2)

        def forever():
            while True:
                kernel(x)

        threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.2)
    """
    assert in_a_process(script) == []


def test_forks_go_on_while_another_thread_compiles_on_several_cores():
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        sums = lambda: [sr.reduce(x.astype(t), "i k -> i", "sum") for t in ("f4", "f8", "i2")]
        (thread := threading.Thread(target=sums)).start()
        while thread.is_alive():
            os.waitpid(os.fork() or os._exit(0), 0)
            time.sleep(0.01)
        print("done")
    """
    assert in_a_process(script, SPLITRED_CACHE_DIR="", SPLITRED_NUM_THREADS="2") == ["done"]


def test_a_thread_compiles_after_the_main_one_has_returned():
    script = """
        def late():
            threading.main_thread().join()
            print(sr.compile(program)(x)[0])

        threading.Thread(target=late).start()
    """
    assert in_a_process(script, SPLITRED_CACHE_DIR="", SPLITRED_NUM_THREADS="2") == ["50000.0"]
