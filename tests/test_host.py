"""The compiled host path: threads, forks, processors and scratch memory."""

import gc
import re
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch

import _initium_backends as backends
import initium
from initium._compile import jit, launch, loop
from initium._plans.lowering import lower
from initium._spec.dtypes import DTYPES
from initium._spec.geometry import Geometry
from processes import run
from routes import ROUTES, assert_same_bits

INIT = initium.he_normal()
NAMED = {"layout": "out in ...", "seed": 3, "name": "w"}


def expected(shape, init=INIT, **options):
    return initium.sample(init, shape, **NAMED, **options)


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_torch_thread_setting_is_followed_and_changes_no_bit(threads, monkeypatch):
    reference, asked, share = expected((700, 1001)), [], launch.threads.share
    monkeypatch.setattr(launch.threads, "share", lambda work, n: share(work, asked.append(n) or n))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        tensor = initium.fill(torch.empty(700, 1001), INIT, **NAMED)
    finally:
        torch.set_num_threads(before)
    assert asked == [threads]
    assert_same_bits(tensor.numpy(), reference)


def test_numpy_follows_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert backends.find("numpy").threads() == 5


def test_many_python_threads_at_once():
    def draw(size):
        barrier.wait()
        return expected((size, 600), initium.truncated_normal(std=size, cut=5), dtype="float16")

    sizes, barrier = range(300, 308), threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(draw, sizes))
    barrier = threading.Barrier(1)
    for size, values in zip(sizes, together, strict=True):
        assert_same_bits(values, draw(size))


def test_a_forked_child_draws_on_threads_and_compiles():
    script = """
        import os, threading, initium
        os.environ["OMP_NUM_THREADS"] = "2"
        draw = lambda **k: initium.sample(initium.normal(std=1), 2**20, seed=0, name="w", **k)
        before, unseeded = draw(), lambda: initium.sample(initium.normal(std=1), 1)[0]
        if (child := os.fork()) == 0:
            same = (draw() == before).all() and (draw(dtype="float64") == before).all()
            print(same, threading.active_count() > 1 or os.cpu_count() == 1, unseeded(), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        print(unseeded())
    """
    same, threaded, in_child, in_parent = run(script)
    assert (same, threaded) == ("True", "True")
    assert in_child != in_parent


@pytest.mark.parametrize("lanes", [16, 32, 64])
def test_code_for_a_baseline_processor_gives_the_same_bits_at_any_width(lanes, monkeypatch):
    cases = [(INIT, "float16"), (initium.sparse(sparsity=0.5), "complex64")]
    native = [expected((65 + lanes, 130), init, dtype=dtype) for init, dtype in cases]
    baseline = SimpleNamespace(name="", features="", lanes=lanes)
    monkeypatch.setattr(jit, "processor", lambda: baseline)
    monkeypatch.setattr(launch, "compiled", jit.compiled.__wrapped__)
    for (init, dtype), values in zip(cases, native, strict=True):
        array = np.empty((130, 65 + lanes), dtype).T  # new strides, so nothing cached serves
        assert_same_bits(initium.fill(array, init, **NAMED), values)


@pytest.mark.parametrize(
    ("triple", "cpu", "lanes", "fused"),
    [
        ("x86_64-linux-gnu", "skylake-avx512", 64, r"vfn?m(add|sub)"),
        ("arm64-apple-darwin", "apple-m1", 16, r"\bfn?m(la|ls|add|sub)\b"),
    ],
)
def test_other_processors_get_no_fused_multiply_add_and_no_call(triple, cpu, lanes, fused):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    init, dtype = initium.truncated_normal(std=1, low=7), DTYPES["float16"]
    kernel, values = lower(init, Geometry(initium.Layout("out"), (4,)).weights[0], dtype)
    source = loop.source(kernel, [value.dtype.char for value in values], dtype, lanes)
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu)
    assembly = machine.emit_assembly(llvm.parse_assembly(source))
    assert re.search(r"vmulps|fmul", assembly)
    assert not re.search(rf"{fused}|\b(callq?|bl)\b", assembly)


@pytest.mark.parametrize(
    "init", [initium.truncated_normal(std=1), initium.sparse(sparsity=0.5), initium.ones()], ids=str
)
def test_scratch_memory_does_not_grow_with_the_array(init):
    array = np.empty((4096, 4096), np.float16).T[::-1]
    initium.fill(array[:2], init, **NAMED)
    tracemalloc.start()
    initium.fill(array, init, **NAMED)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**20


def test_importing_and_drawing_load_no_framework():
    script = """
        import sys, initium
        print(*[name for name in ("llvmlite",) if name in sys.modules])
        initium.sample(initium.he_normal(), (4, 4), layout="out in")
        heavy = "torch", "jax", "tensorflow", "keras", "ml_dtypes", "array_api_compat"
        print(*[name for name in heavy if name in sys.modules], "none")
    """
    assert run(script) == ["none"]


def test_a_thread_that_outlives_the_main_one():
    script = """
        import threading, initium
        def draw():
            threading.main_thread().join()
            print(round(initium.sample(initium.normal(std=1), 2**20).std(), 1))
        threading.Thread(target=draw).start()
    """
    assert run(script) == ["1.0"]


@pytest.mark.parametrize("backend", ["numpy", "jax-jit", "tensorflow-graph"])
def test_a_large_constant_is_not_kept_alive(backend):
    init = initium.constant(np.arange(10.0**5))
    assert ROUTES[backend](init, 10**5)[-1] == 10**5 - 1
    reference = weakref.ref(init)
    del init
    gc.collect()
    assert reference() is None


def test_a_large_constant_is_rounded_in_pieces():
    values, array = np.random.default_rng(0).random((2048, 2048)), np.empty((2048, 2048), "f2")
    init = initium.constant(values)
    tracemalloc.start()
    initium.fill(array, init)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**24
    assert_same_bits(array, values.astype("f4").astype("f2"))
