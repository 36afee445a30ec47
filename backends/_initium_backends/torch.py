"""PyTorch."""

import functools
import threading
from typing import Any

import numpy as np
import torch

from _initium_backends.base import Backend, Shape, Stream, Target, unknown_device
from _initium_backends.memory import Memory, numpy_dtype

_CPU = torch.device("cpu")
_LAZY = torch.nn.parameter.UninitializedTensorMixin
_INTEGERS = {1: "uint8", 2: "int16"}


class Torch(Backend):
    name = "torch"

    def __init__(self) -> None:
        pass

    @functools.cached_property
    def xp(self) -> Any:
        import array_api_compat.torch  # only devices need it

        return array_api_compat.torch

    def owns(self, array: Any) -> bool:
        return isinstance(array, torch.Tensor)

    def dtype(self, name: str) -> Any:
        return getattr(torch, name)

    def device(self, device: Any) -> Any:
        try:
            spelled = device.strip().lower() if isinstance(device, str) else device
            return torch.empty(0, device=spelled).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise unknown_device(device, error) from None

    def devices(self) -> list[Any]:
        kind = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        count = torch.accelerator.device_count() if kind else 0
        return [_CPU, *(torch.device(kind.type, index) for index in range(count) if kind)]

    def has_float64(self, device: Any) -> bool:
        return bool(device.type != "mps")

    def tracing(self) -> bool:
        """Whether something records operations, and would miss a raw write. These are private."""
        state = torch._C
        modes = state._len_torch_dispatch_stack() or state._are_functorch_transforms_active()
        return bool(modes or state._is_tracing())

    def holds_values(self, device: Any) -> bool:
        return bool(device.type != "meta")

    def key(self, seed: Any) -> Any:
        if not isinstance(seed, torch.Generator):
            return None
        return _advance(seed) if seed.device.type == "cuda" else _draw(seed, seed.device)

    def default_key(self) -> Any:
        """From the CPU's generator for every device, so that no draw waits for one."""
        return _draw(None, _CPU)

    def on_host(self, device: Any) -> bool:
        return bool(device.type == "cpu") and not self.tracing()

    def threads(self) -> int:
        return int(torch.get_num_threads())

    def allocate(self, shape: Shape, dtype: str) -> tuple[Any, Memory]:
        tensor = torch.empty(shape, dtype=self.dtype(dtype), device=_CPU)
        return tensor, _memory(tensor)

    def before_write(self, array: Any) -> None:
        torch.autograd.graph.increment_version(array)

    def stream(self, device: Any) -> Stream | None:
        if device.type != "cuda" or torch.version.hip or self.tracing():
            return None
        stream = torch.cuda.current_stream(device)
        return Stream(stream.device_index, stream.cuda_stream)

    def memory_of(self, array: Any) -> Memory | None:
        return None if array.is_conj() or array.is_neg() else _memory(array)

    def array_over(self, array: Any, memory: Memory, shape: Shape) -> Any:
        in_bytes = memory.address - array.data_ptr(), *memory.strides
        start, *steps = (count // array.itemsize for count in in_bytes)
        return array.detach().as_strided(shape, steps, array.storage_offset() + start)

    def from_numpy(self, array: np.ndarray[Any, Any], device: Any) -> Any:
        bits = array.view(_INTEGERS.get(array.itemsize, array.dtype))  # for bfloat16 and float8
        return torch.tensor(bits, device=device).view(self.dtype(array.dtype.name))

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        tensor = array.detach().cpu().resolve_conj().resolve_neg()
        name = str(tensor.dtype).removeprefix("torch.")
        bits = tensor.view(self.dtype(_INTEGERS.get(tensor.itemsize, name))).numpy()
        return np.asarray(bits).view(numpy_dtype(name))

    def is_plain(self, array: Any) -> bool:
        """Whether it is a contiguous tensor to which `inspect` has no objection."""
        return not _obstacle(array) and array.is_contiguous() and _has_memory(array)

    def inspect(self, array: Any) -> Target:
        if reason := _obstacle(array):
            raise ValueError(f"array {reason}")
        if array.is_cpu and not (array.is_conj() or array.is_neg() or self.tracing()):
            return Target(tuple(array.shape), array.dtype, _CPU, _memory(array))
        return Target(tuple(array.shape), array.dtype, array.device)

    def view(self, array: Any, index: tuple[Any, ...]) -> Any:
        return array.detach()[index]

    def assign(self, array: Any, index: tuple[Any, ...], values: Any) -> None:
        with torch.no_grad():
            array[index].copy_(values)


class _Scratch(threading.local):
    """A word for each thread to draw into: making a tensor takes longer than the draw."""

    def __init__(self) -> None:
        self.words: dict[Any, Any] = {}


_SCRATCH = _Scratch()


def _draw(generator: Any, device: Any) -> int:
    word = _SCRATCH.words.get(device)
    if word is None:
        with torch.inference_mode(False):
            word = torch.empty((), dtype=torch.int64, device=device)
        if _has_memory(word):
            _SCRATCH.words[device] = word
    return int(word.random_(-(2**63), None, generator=generator).item()) % 2**64


_ADVANCING = threading.Lock()


def _advance(generator: Any) -> np.ndarray[Any, Any]:
    """A CUDA generator's seed and offset, as words. To read a draw would wait for the device."""
    with _ADVANCING:
        offset = generator.get_offset()
        generator.set_offset(offset + 4)  # the least step that it allows
    return np.array([generator.initial_seed(), offset], "<u8").view("<u4")


def _memory(tensor: Any) -> Memory:
    if not _has_memory(tensor):
        raise ValueError(f"This {type(tensor).__name__} has no memory that could be written.")
    return Memory(tensor.data_ptr(), _in_bytes(tensor.stride(), tensor.itemsize))


@functools.lru_cache(maxsize=1024)
def _in_bytes(strides: Shape, itemsize: int) -> Shape:
    return tuple(stride * itemsize for stride in strides)


def _has_memory(tensor: Any) -> bool:
    """Fake, wrapped and freed tensors keep their shape, and a raw write would go astray."""
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    if (count := tensor.numel()) == 0:
        return True
    if not tensor.is_contiguous():
        pairs = zip(tensor.shape, tensor.stride(), strict=True)
        count = 1 + sum((size - 1) * stride for size, stride in pairs)
    try:
        held = tensor.untyped_storage().nbytes() if tensor.data_ptr() else 0
    except RuntimeError:  # the wrappers of torch.func have no storage
        return False
    return bool((tensor.storage_offset() + count) * tensor.itemsize <= held)


def _obstacle(tensor: Any) -> str | None:
    if isinstance(tensor, _LAZY):
        return "belongs to a lazy module and has no shape yet. Run the module once first."
    if tensor.is_meta:
        return "is on the meta device, which holds no values. Move it first, as with to_empty."
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "is sparse, nested or quantized. Fill a dense tensor, and convert that."
    if not tensor.is_leaf and (tensor._base is None or not tensor._base.is_leaf):
        return (
            "is computed from other tensors, as a weight-normed layer's weight is, so a write "
            "would not last. Fill the parameters that it comes from."
        )
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        return "was made in inference mode, and is read-only outside it."
    if not tensor.is_cpu and not _has_memory(tensor):
        return f"is a {type(tensor).__name__} with no memory that could be written."
    return None


BACKEND = Torch()
