"""The CUDA route, through the real launch code and an emulated driver, against the host's bits."""

import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import _initium_backends as backends
import initium
from _initium_backends import torch as torch_backend
from _initium_backends.base import Stream
from emulator import emulated
from initium import _known_answers
from initium._compile import records
from initium._spec.dtypes import DTYPES
from processes import run
from routes import assert_same_bits

INIT = initium.normal(std=0.0371, mean=0.0113)
NAMED = {"layout": "out in ...", "seed": 2**63 + 5, "name": "w"}
TORCH = backends.find("torch")


@pytest.fixture
def gpu():
    with emulated() as emulator:
        yield emulator
        assert emulator.contexts == []


def guarded(shape, strides, offset, dtype, init=INIT, **options):
    """Fill a view of a patterned buffer. The whole buffer must equal one filled by the host."""
    size, itemsize = offset + sum(np.multiply(shape, strides)) + 64, DTYPES[dtype].itemsize
    raw = torch.full((size * itemsize,), 0xA5, dtype=torch.uint8)
    expected = raw.numpy().copy()
    in_bytes = [stride * itemsize for stride in strides]
    on_host = np.ndarray(shape, backends.numpy_dtype(dtype), expected, offset * itemsize, in_bytes)
    initium.fill(on_host, init, **NAMED | options)
    view = raw.view(TORCH.dtype(dtype)).as_strided(shape, strides, offset)
    initium.fill(view, init, **NAMED | options)
    assert_same_bits(raw.numpy(), expected)
    return view


@pytest.mark.parametrize("case", _known_answers.load(), ids=lambda case: case.title)
def test_known_answers(gpu, case):
    tensor = initium.sample(case.init, case.shape, **case.options, backend="torch")
    assert case.difference(TORCH.to_numpy(tensor)) is None
    if "orthogonal" not in case.title:
        assert [launch.written for launch in gpu.launched] == [tensor.nbytes]


@pytest.mark.parametrize("dtype", [name for name, d in DTYPES.items() if d.kind != "integer"])
def test_every_dtype_with_wide_and_narrow_stores(gpu, dtype):
    for shape, strides, offset in [((9, 80), (96, 1), 16), ((9, 80), (96, 1), 1), ((77,), (3,), 0)]:
        view = guarded(shape, strides, offset, dtype, layout="out in" if shape[1:] else "out")
        assert gpu.launched.pop().written == view.nbytes
    assert (len(gpu.modules), gpu.launched) == (1, [])


@pytest.mark.parametrize("seed", range(4))
def test_any_strides_with_any_number_of_turns(gpu, seed, monkeypatch):
    rng = random.Random(seed)
    for _ in range(100):
        monkeypatch.setattr(records, "_THREADS", rng.choice([1, 7, 50, 2**18]))
        shape = [rng.choice([1, 2, 3, 5, 8, 16, 24]) for _ in range(rng.randint(2, 4))]
        strides, span = [0] * len(shape), rng.choice([1, 1, 1, 2])
        for axis in rng.sample(range(len(shape)), len(shape)):
            strides[axis], span = span, span * shape[axis] + rng.choice([0, 0, 1, 8])
        layout = initium.Layout("out in ...", flipped=len(shape) > 2 and rng.random() < 0.3)
        dtype = rng.choice(["float32", "bfloat16"])
        view = guarded(shape, strides, rng.choice([0, 0, 1, 4, 8]), dtype, layout=layout)
        assert gpu.launched.pop().written == view.nbytes  # so each element was written once
    assert (len(gpu.modules), gpu.launched) == (2, [])


@pytest.mark.parametrize("shape", [(), (1,), (2**21 + 3,), (2**21 + 4,), (1031, 2052)], ids=str)
def test_from_one_element_to_several_turns(gpu, shape):
    layout = "out in" if shape[1:] else None
    tensor = guarded(shape, torch.empty(shape).stride(), 0, "float32", layout=layout)
    assert [launch.written for launch in gpu.launched] == [tensor.nbytes]


def test_a_contiguous_tensor_gets_wide_stores():
    def wide(*axes, misalignment=0):
        axes = [records.Axis(*axis) for axis in axes]
        words = records.record(axes, (0, 0, 0), 0, b"", DTYPES["bfloat16"], misalignment).words
        return np.frombuffer(words, np.int64)[records.HEADER.index("wide") - 1]

    kernel = (64, 144, (1, 0, 1)), (8, 18, (0, 9, 0)), (3, 6, (0, 3, 0)), (3, 2, (0, 1, 0))
    assert wide(*kernel)
    assert not wide(*kernel, misalignment=2)


def test_regions_shards_and_more_parts_than_a_table_holds(gpu):
    guarded((20, 32), (32, 1), 0, "float32", region=(slice(3, 17, 2), slice(4, 28)))
    guarded((20, 32), (32, 1), 0, "float32", region=(7, slice(None)))
    shard = initium.fill(torch.empty(4, 8), INIT, **NAMED, shape=(9, 8), region=slice(5, 9))
    assert_same_bits(shard.numpy(), initium.sample(INIT, (9, 8), **NAMED)[5:])
    assert len(gpu.launched) == 3
    guarded((30, 4, 8), (32, 8, 1), 0, "float32", layout="batch out in", name="{batch}.w")
    assert sum(launch.blocks[1] for launch in gpu.launched[3:]) == 30
    assert len(gpu.launched) == 3 + 3


@pytest.mark.parametrize(
    "shape", [(2**16 + 32, 2**16), (2**16 + 32, 2**16 + 1), (2, 2**32 - 8)], ids=str
)
def test_a_tensor_past_2_to_the_32_elements(gpu, shape, tmp_path):
    """Only the last blocks run, over a file that is otherwise a hole."""
    raw = np.memmap(tmp_path / "tensor", np.uint8, "w+", shape=shape)
    init, dtype = initium.uniform(low=1, high=400), torch.float8_e4m3fn
    gpu.chosen = lambda blocks: range(blocks - 80, blocks)
    initium.fill(torch.from_numpy(raw).view(dtype), init, **NAMED)
    end = -1, slice(-(2**16), None)
    expected = initium.sample(init, shape, **NAMED, region=end, dtype=dtype)
    assert_same_bits(raw[end], expected.view(np.uint8))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", True),
        ("int8", -128),
        ("int32", 1),
        ("int32", -4194303),  # its bits are a signalling NaN
        ("int64", 2**62 + 1),
        ("float8_e5m2", -0.75),
        ("bfloat16", 0.1),
        ("float16", -0.0),
        ("float32", -np.inf),
        ("complex64", 1 - 2j),
        ("complex128", 0.1 + 0.2j),
    ],
    ids=str,
)
def test_a_constant_travels_as_an_argument(gpu, dtype, value):
    view = guarded((6, 16), (32, 1), 0, dtype, initium.constant(value))
    guarded((6, 16), (1, 7), 3, dtype, initium.constant(value))
    assert [launch.written for launch in gpu.launched] == [view.nbytes] * 2


def test_what_no_launch_can_write_takes_the_eager_path(gpu):
    guarded((6, 16), (32, 1), 0, "float32", initium.constant(np.arange(16.0)))
    graph = make_fx(lambda x: initium.fill(x, INIT, **NAMED))(torch.empty(4, 4))
    assert_same_bits(graph(torch.empty(4, 4)).numpy(), initium.sample(INIT, (4, 4), **NAMED))
    assert gpu.launched == []


def test_a_conjugate_view_is_assigned_a_new_tensor(gpu):
    conjugate = initium.fill(torch.empty(4, 4, dtype=torch.complex64).conj(), INIT, **NAMED)
    expected = initium.sample(INIT, (4, 4), **NAMED, dtype="complex64")
    assert_same_bits(TORCH.to_numpy(conjugate), expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex128"])
def test_orthogonal_is_written_in_place_with_no_copy_to_or_from_the_host(gpu, dtype):
    cases = [
        ((70, 600), (608, 1), initium.orthogonal(gain=2), {}),
        ((130, 70), (1, 131), initium.orthogonal(), {}),
        ((8, 4, 3, 3), (36, 9, 3, 1), initium.delta_orthogonal(), {}),
        ((3, 6, 5), (30, 5, 1), initium.orthogonal(), {"layout": "batch out in", "region": 1}),
    ]
    for shape, strides, init, options in cases:
        with torch.profiler.profile(acc_events=True) as profile:
            guarded(shape, strides, 3, dtype, init, **options)
        names = {event.name for event in profile.events()}
        assert "aten::bmm" in names
        assert not names & {"aten::index_select", "aten::nonzero"}
        assert gpu.launched.pop()


def test_part_of_an_orthogonal_matrix_is_gathered(gpu):
    guarded((8, 8), (8, 1), 0, "float32", initium.orthogonal(), region=slice(2, 5))
    assert gpu.launched == []


@pytest.mark.parametrize("title", ["normal, tail", "stacked blocks", "sparse", "delta orthogonal"])
def test_the_eager_route_stays_on_its_device_and_reads_nothing_back(title, monkeypatch):
    """The meta device refuses to give a value, or to mix with a tensor left on the CPU."""
    monkeypatch.setitem(vars(TORCH), "holds_values", lambda device: True)
    (case,) = [case for case in _known_answers.load() if case.title == title]
    tensor = initium.sample(case.init, case.shape, **case.options, backend="torch", device="meta")
    assert tensor.is_meta
    assert tensor.shape == initium.sample(case.init, case.shape, **case.options).shape


def test_a_new_shape_seed_or_scale_compiles_nothing(gpu):
    for size in range(1, 20):
        init = initium.normal(std=size)
        initium.fill(torch.empty(size, 3 * size), init, layout="out in", seed=size, name="w")
    assert (len(gpu.modules), len(gpu.launched)) == (1, 19)


def test_each_launch_goes_to_its_device_and_stream_from_any_thread(gpu):
    streams = [Stream(0, 0), Stream(1, 2**40), Stream(0, 2**47), Stream(1, 0)]
    with ThreadPoolExecutor(1) as pool:
        for gpu.stream in streams:
            pool.submit(guarded, (4, 4), (4, 1), 0, "float32").result()
    assert [launch[:2] for launch in gpu.launched] == streams
    assert [ordinal for ordinal, _ in gpu.modules] == [0, 1]


def test_pytorch_gives_the_current_stream_of_the_tensors_device(monkeypatch):
    def current_stream(device):
        return SimpleNamespace(device_index=device.index, cuda_stream=77)

    monkeypatch.setattr(torch.cuda, "current_stream", current_stream)
    assert TORCH.stream(torch.device("cuda", 1)) == Stream(1, 77)
    assert TORCH.stream(torch.device("mps")) is None
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert TORCH.stream(torch.device("cuda", 1)) is None


def test_autograd_notices_a_launch_and_overlap_is_refused(gpu):
    weight = torch.nn.Parameter(torch.ones(4, 4))
    loss = (weight * weight).sum()
    initium.fill(weight, INIT, **NAMED)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="overlap"):
        initium.fill(torch.empty(4).expand(4, 4), INIT, **NAMED)
    assert len(gpu.launched) == 1


def test_the_default_key_follows_manual_seed(gpu):
    def draws():
        torch.manual_seed(7)
        return [initium.fill(torch.empty(8), INIT).tolist() for _ in range(2)]

    first, second = draws()
    assert [first, second] == draws()
    assert first != second


def test_a_cuda_generator_is_advanced_and_not_read():
    state = {"offset": 8}
    generator = SimpleNamespace(
        initial_seed=lambda: 2**64 - 1,
        get_offset=lambda: state["offset"],
        set_offset=lambda offset: state.update(offset=offset),
    )
    words = [torch_backend._advance(generator).tolist() for _ in range(2)]
    assert words == [[2**32 - 1, 2**32 - 1, offset, 0] for offset in (8, 12)]


def test_the_launch_is_off_unless_switched_on(gpu, monkeypatch):
    monkeypatch.delenv("INITIUM_FUSED_CUDA")
    guarded((4, 4), (4, 1), 0, "float32")
    assert gpu.launched == []
    monkeypatch.setenv("INITIUM_FUSED_CUDA", "yes")
    with pytest.raises(ValueError, match="""INITIUM_FUSED_CUDA must be "0" or "1"; got 'yes'"""):
        initium.fill(torch.empty(4), INIT)


def test_a_drivers_error_is_raised(gpu):
    gpu.stream = Stream(2, 0)
    with pytest.raises(RuntimeError, match="cuDeviceGet failed with CUDA error 1: the emulator"):
        initium.fill(torch.empty(4), INIT)


def test_the_host_route_loads_no_cuda_code():
    script = """
        import os, sys, initium
        os.environ["INITIUM_FUSED_CUDA"] = "1"
        initium.sample(initium.normal(std=1), 4)
        print(*[name for name in sys.modules if name.endswith((".cuda", ".grid"))], "none")
    """
    assert run(script) == ["none"]
