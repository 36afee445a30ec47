"""What only a GPU can show. The oracle is the known-answer file, or NumPy on the host."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llama
import machine
import numpy as np
import torch
from machine import DEVICE, DRY, RUNTIME, sized

import _initium_backends as backends
import initium
from initium import _check, _known_answers
from initium._spec.dtypes import DTYPES

TORCH = backends.find("torch")
NORMAL = initium.normal(std=0.0371, mean=0.0113)
INITS = NORMAL, initium.uniform(bound=0.3), initium.truncated_normal(std=0.1), initium.ones()
NAMED = {"layout": "out in", "seed": 0, "name": "w"}


def assert_as_on_host(tensor, init, shape=None, **options):
    options = NAMED | options
    expected = initium.sample(init, shape or tensor.shape, **options, dtype=tensor.dtype)
    assert TORCH.to_numpy(tensor).tobytes() == expected.tobytes(), (init, tensor.dtype, options)


def answers(title, backend, device, compiler=lambda draw: draw):
    cases = _known_answers.load()[: sized(None, 3)]
    outcome = _check.Route(backend, device, compiler).run(cases)
    print(f"{title}: {outcome.summary}", *outcome.faults, sep="\n  ")
    return not outcome.faults


def fused_and_eager(title, backend, device):
    with machine.launches() as launch:
        passed = answers(f"{title}, fused", backend, device)
    with machine.eagerly():
        passed &= answers(f"{title}, eager", backend, device)
    assert passed
    assert launch.called


def torch_answers():
    fused_and_eager("PyTorch", TORCH, torch.device(DEVICE))


def jax_answers():
    backend = backends.find("jax")
    device = backend.device(sized("gpu", "cpu"))
    routes = {"direct": lambda draw: draw} | backend.compilers(device)
    passed = [answers(f"JAX, {name}", backend, device, route) for name, route in routes.items()]
    assert all(passed)


def cupy_answers():
    if DRY:
        print("Not run: CuPy needs a GPU.")
        return
    import cupy

    fused_and_eager("CuPy", backends.find(cupy), None)
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.zeros((64, 96), "float32")
        initium.fill(array[::-1, 1::2].T, NORMAL, **NAMED)
        expected = np.zeros((64, 96), "float32")
        initium.fill(expected[::-1, 1::2].T, NORMAL, **NAMED)
        assert array.get().tobytes() == expected.tobytes()


def strides():
    """Every dtype, in one launch each, with guard bytes around and between the elements."""
    views = [((40, 256), (256, 1), 0), ((33, 70), (1, 35), 1), ((17, 19), (64, 3), 5)]
    floats = [dtype for dtype in DTYPES.values() if dtype.kind != "integer"]
    for dtype in floats[: sized(None, 1)]:
        for shape, steps, offset in views:
            for init in INITS:
                size = offset + 1 + sum((n - 1) * s for n, s in zip(shape, steps, strict=True))
                host = torch.full((size * dtype.itemsize,), 0xA5, dtype=torch.uint8)
                raw, expected = host.to(DEVICE, copy=True), host.numpy()
                view = raw.view(TORCH.dtype(dtype.name)).as_strided(shape, steps, offset)
                with machine.launches() as launch:
                    initium.fill(view, init, **NAMED)
                start, *in_bytes = (n * dtype.itemsize for n in (offset, *steps))
                array = np.ndarray(
                    shape, backends.numpy_dtype(dtype.name), expected, start, in_bytes
                )
                initium.fill(array, init, **NAMED)
                assert (raw.cpu().numpy() == expected).all(), (dtype.name, shape, init)
                assert launch.call_count == 1
    for shape in sized([(4096, 1024), (1021, 4099)], [(64, 16)]):  # several turns for a thread
        tensor = torch.empty(shape, device=DEVICE)
        assert_as_on_host(initium.fill(tensor, NORMAL, **NAMED), NORMAL)


def huge():
    """Past 2³² elements, with wide stores and without, and with no temporary."""
    side = sized(2**16, 64)
    for shape in [(side + 8, side), (side + 7, side + 1)]:
        tensor = torch.full(shape, torch.nan, dtype=torch.bfloat16, device=DEVICE)
        assert machine.scratch(lambda t=tensor: initium.fill(t, NORMAL, **NAMED)) == 0
        assert not any(piece.isnan().any() for piece in tensor.split(4096))
        for row in (0, side // 2 - 4, side - 4, shape[0] - 8):
            rows = slice(row, row + 8)
            assert_as_on_host(tensor[rows], NORMAL, shape, region=rows)


def side_stream():
    """A draw waits its turn on the current stream, and the host waits for nothing."""
    tensors = torch.empty(6, 64, 64, device=DEVICE)
    generator = torch.Generator(DEVICE)
    inits = NORMAL, initium.ones(), initium.orthogonal()

    def draw():
        torch.manual_seed(1)
        tensors.fill_(torch.nan)  # a launch on any other stream would come before this
        for tensor, init in zip(tensors, inits, strict=False):
            initium.fill(tensor, init, **NAMED)
        initium.fill(tensors[3], NORMAL)
        initium.fill(tensors[4], NORMAL, seed=generator.manual_seed(1))
        initium.fill(tensors[5], NORMAL, seed=generator)

    with ThreadPoolExecutor(1) as pool:  # the first launch, from a thread that is new to CUDA
        pool.submit(initium.fill, tensors[0], NORMAL).result()
    RUNTIME.synchronize()
    with RUNTIME.stream(RUNTIME.Stream()):
        draw()  # loading a kernel may wait
        first = tensors.clone()
        with machine.held_up():
            draw()
    RUNTIME.synchronize()
    for tensor, init in zip(tensors, inits, strict=False):
        assert_as_on_host(tensor, init)
    assert torch.equal(tensors, first)
    assert not torch.equal(tensors[4], tensors[5])


def orthogonal():
    """The host's bits whatever the precision of float32 products."""
    import jax

    init = initium.orthogonal()
    for torch_precision, jax_precision in [("highest", "highest"), ("medium", "tensorfloat32")]:
        torch.set_float32_matmul_precision(torch_precision)
        for shape in sized([(2048, 2048), (300, 5000), (5000, 300)], [(8, 12)]):
            tensor = torch.empty(shape, device=DEVICE)
            with torch.autocast(DEVICE):
                assert_as_on_host(initium.fill(tensor, init, **NAMED), init)
            with machine.eagerly():
                assert_as_on_host(initium.fill(tensor.zero_(), init, **NAMED), init)
        shape, device = sized(((200, 300), "gpu"), ((2, 3), "cpu"))
        with jax.default_matmul_precision(jax_precision):
            array = initium.sample(init, shape, **NAMED, backend="jax", device=device)
        assert_as_on_host(torch.from_numpy(np.array(array)), init)


def model():
    """A whole model from meta, with one launch for each parameter."""
    with machine.launches() as launch:
        made = initium.initialize(llama.Llama(), "llama", seed=0, device=DEVICE, dtype="bfloat16")
    parameters = dict(made.named_parameters())
    assert launch.call_count == len(parameters)
    for name, weight in parameters.items():
        assert (weight.device.type, weight.dtype) == (DEVICE, torch.bfloat16)
        if weight.ndim == 1:
            assert (weight == 1).all()
        else:
            init, rows = initium.normal(std=llama.STD), slice(None, None, 15)
            assert_as_on_host(weight[rows], init, weight.shape, name=name, region=rows)


def sanitizer():
    """`strides` again, with each tensor in an allocation of its own."""
    tool = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    command = [sys.executable, "-c", "import checks; checks.strides()"]
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    subprocess.run(sized([tool, "--error-exitcode=1"], []) + command, env=environment, check=True)
