"""PyTorch's distributed tensors: what a rank holds of one, and how ranks agree on a key.

`torch.distributed.tensor` is slow to import and missing from some builds, so it is only looked up.
"""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch

from _initium_backends.base import Shape
from _initium_backends.shards import Held, Sharded
from _initium_backends.torch import BACKEND


def is_dtensor(tensor: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def placeholder(tensor: Any) -> str | None:
    """Why `tensor` only stands for a weight that is stored elsewhere; None if it does not.

    The text follows the tensor's name in an error. The marks are private to their engines.
    """
    if hasattr(tensor, "ds_shape") and tuple(tensor.ds_shape) != tuple(tensor.shape):
        return (
            f"is DeepSpeed ZeRO-3's placeholder for a weight of shape {tuple(tensor.ds_shape)}. "
            "Fill it inside deepspeed.zero.GatheredParameters(..., modifier_rank=0)."
        )
    if hasattr(tensor, "_fsdp_flattened") and tensor.ndim == 1:  # any other rank is gathered
        return (
            "is flattened by FullyShardedDataParallel, which hides its shape and its place in the "
            "weight. Fill it before wrapping or in param_init_fn, or shard with fully_shard."
        )
    return None


def agreed(key: int, mesh: Any) -> int:
    """The 64-bit `key` of the mesh's first rank. Every rank of the mesh must call this.

    A mesh has a group for each axis and none for the whole, so the key travels axis by axis.
    A rank outside the mesh keeps its own.
    """
    here = mesh.get_coordinate()
    if here is None or mesh.size() == 1:
        return key
    ranks = mesh.mesh
    word = torch.tensor([key - 2**63], dtype=torch.int64, device=mesh.device_type)
    for axis in range(mesh.ndim):
        source = int(ranks[(*here[:axis], 0, *here[axis + 1 :])])
        torch.distributed.broadcast(word, source, mesh.get_group(axis))
    return int(word.item()) + 2**63


def inspect(tensor: Any) -> Sharded | None:
    """This rank's share of a DTensor; None for an ordinary tensor. A placeholder is refused."""
    if reason := placeholder(tensor):
        raise ValueError(f"array {reason}")
    if not is_dtensor(tensor):
        return None
    shape, mesh, local = tuple(tensor.shape), tensor.device_mesh, _local(tensor)
    cuts = tuple(map(_cut, tensor.placements))
    agree = functools.partial(agreed, mesh=mesh)
    if (here := mesh.get_coordinate()) is None:
        return Sharded(shape, tensor.dtype, tensor.device, agree)
    if _is_copy(tensor):
        raise ValueError(
            "array is computed or gathered from another DTensor, as an index on a sharded axis "
            "is, so a write would not last. Fill the parameter, with region= for a part of it."
        )
    held = _held(shape, cuts, tuple(mesh.shape), tuple(here))
    if (expected := tuple(sum(map(len, spans)) for spans in held)) != local.shape:
        raise ValueError(
            f"array has a local shard of shape {tuple(local.shape)}, but {tensor.placements} gives "
            f"this rank {expected} of {shape}. Pass shape= and stride= to DTensor.from_local."
        )
    target = BACKEND.inspect(local)
    return Sharded(shape, tensor.dtype, tensor.device, agree, (local, target, held))


def _local(tensor: Any) -> Any:
    with torch.no_grad():
        return tensor.to_local().detach()


def _is_copy(tensor: Any) -> bool:
    """Autograd takes an index for a view, even where the shards had to be gathered for it."""
    if (base := tensor._base) is None:
        return not tensor.is_leaf
    return (
        not base.is_leaf or _local(base).untyped_storage() is not _local(tensor).untyped_storage()
    )


def _cut(placement: Any) -> tuple[int, int] | None:
    """The axis that a placement splits, and the number of stretches that it splits one by one.

    More than one is the private `_StridedShard`, of FSDP2 on top of tensor parallelism.
    """
    if placement.is_replicate():
        return None
    if placement.is_shard() or hasattr(placement, "split_factor"):
        return placement.dim, int(getattr(placement, "split_factor", 1))
    raise ValueError(
        f"array has the placement {placement!r}, so no rank holds its values. Redistribute it to "
        "Shard or Replicate first."
    )


@functools.lru_cache(maxsize=1024)
def _held(shape: Shape, cuts: tuple[tuple[int, int] | None, ...], mesh: Shape, here: Shape) -> Held:
    """Each axis of the mesh splits what the earlier ones left. No list of indices is made."""
    held: list[tuple[range, ...]] = [(range(size),) for size in shape]
    for cut, ranks, rank in zip(cuts, mesh, here, strict=True):
        if cut is not None:
            axis, stretches = cut
            everything = range(sum(map(len, held[axis])))
            if (
                stretches > 1
                and len(everything) % (stretches * ranks)
                and torch.__version__ < "2.10"
            ):
                raise ValueError(
                    f"array of shape {shape} is cut unevenly by FSDP2 and tensor parallelism "
                    "together, which PyTorch arranges differently before 2.10. Upgrade it."
                )
            mine = [_chunk(_chunk(everything, stretches, i), ranks, rank) for i in range(stretches)]
            held[axis] = tuple(span for kept in mine for span in _take(held[axis], kept))
    return tuple(held)


def _chunk(positions: range, count: int, index: int) -> range:
    """As `torch.chunk` splits: the last chunks may be short or empty."""
    size = -(-len(positions) // count)
    return positions[index * size : (index + 1) * size]


def _take(spans: tuple[range, ...], kept: range) -> Iterator[range]:
    """The positions `kept` of the spans laid end to end."""
    passed = 0
    for span in spans:
        if part := span[max(kept.start - passed, 0) : max(kept.stop - passed, 0)]:
            yield part
        passed += len(span)
