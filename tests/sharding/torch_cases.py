"""What each gloo rank runs. The oracle is a plain tensor, which PyTorch splits or gathers."""

import copy
import functools
import itertools
import math
import traceback
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import initium
from _initium_backends import dtensor
from initium import torch as init

NAMED = {"layout": "out in", "seed": 3, "name": "w"}
HE = initium.he_normal()
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def run_all():
    """Each case's traceback, or None."""
    size, failures = dist.get_world_size(), {}
    meshes = [init_device_mesh("cpu", (size,))]
    if size == 4:
        meshes += [init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))]
    for name, function in CASES.items():
        try:
            for mesh in meshes:
                function(mesh)
            failures[name] = None
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    return failures


def placements(mesh):
    kinds = [Shard(0), Shard(1), Replicate(), _StridedShard(0, split_factor=2)]
    return itertools.product(kinds, repeat=mesh.ndim)


def split(tensor, mesh, where):
    return distribute_tensor(tensor.clone(), mesh, where, src_data_rank=None)


def rows(tensor, mesh):
    return split(tensor, mesh, [Shard(0)] * mesh.ndim)


def blank(*shape, dtype=torch.float32):
    return torch.full(shape, math.nan, dtype=dtype)


def holds(sharded, whole):
    mine = split(whole, sharded.device_mesh, sharded.placements).to_local()
    torch.testing.assert_close(sharded.to_local(), mine, rtol=0, atol=0, equal_nan=True)


def gathers_to(sharded, whole):
    torch.testing.assert_close(sharded.full_tensor(), whole, rtol=0, atol=0)


def reassembles_to(sharded, whole):
    """A gather by global indices, since PyTorch's own undoes only some strided splits."""
    indices = torch.arange(whole.numel()).view(whole.shape)
    mine = split(indices, sharded.device_mesh, sharded.placements).to_local()
    shares, found = [None] * dist.get_world_size(), blank(*whole.shape)
    dist.all_gather_object(shares, (mine.tolist(), sharded.to_local().tolist()))
    for at, values in shares:
        found.put_(torch.tensor(at, dtype=torch.int64), torch.tensor(values))
    torch.testing.assert_close(found, whole, rtol=0, atol=0)


def silence():
    return mock.patch.object(dist, "broadcast", side_effect=AssertionError("communicated"))


@case
def any_placement_gathers_to_the_bits_of_one_device(mesh):
    for shape, where in itertools.product([(10, 6), (16, 4), (5, 7), (1, 2)], placements(mesh)):
        weight = nn.Parameter(split(blank(*shape), mesh, where))
        whole = torch.from_numpy(initium.sample(HE, shape, **NAMED))
        with silence():
            assert initium.fill(weight, HE, **NAMED) is weight
        holds(weight, whole)
        strided = any(isinstance(one, _StridedShard) for one in where)
        (reassembles_to if strided else gathers_to)(weight, whole)


@case
def a_region_counts_global_indices(mesh):
    regions = [7, -1, np.s_[2:9:3, 1:], np.s_[:, 4], np.s_[3, 3], np.s_[4:4]]
    for region, where in itertools.product(regions, placements(mesh)):
        expected = blank(10, 6)
        expected[region] = torch.from_numpy(initium.sample(HE, (10, 6), **NAMED))[region]
        holds(initium.fill(split(blank(10, 6), mesh, where), HE, region=region, **NAMED), expected)


@case
def a_dtensor_may_hold_a_region_of_a_larger_weight(mesh):
    named, region = {**NAMED, "layout": "batch out in"}, np.s_[2, 1::2]
    whole = torch.from_numpy(initium.sample(HE, (3, 20, 6), **named))
    for where in placements(mesh):
        weight = split(blank(10, 6), mesh, where)
        holds(initium.fill(weight, HE, shape=(3, 20, 6), region=region, **named), whole[region])


@case
def fused_blocks_scalars_and_narrow_dtypes(mesh):
    layout = initium.Layout("out in", blocks=[("q", 6), ("k", 2), ("v", 2)])
    named = {"layout": layout, "name": "{block}.weight"}
    for scheme, where in itertools.product(
        [initium.glorot_uniform(), initium.orthogonal()], placements(mesh)
    ):
        whole = blank(10, 6, dtype=torch.bfloat16)
        weight = split(whole, mesh, where)
        initium.fill(weight, scheme, seed=np.random.default_rng(dist.get_rank()), **named)
        holds(weight, initium.fill(whole, scheme, seed=np.random.default_rng(0), **named))
    scalar = split(blank(), mesh, [Replicate()] * mesh.ndim)
    assert initium.fill(scalar, initium.constant(3)).to_local().item() == 3


CALLS = [
    (init.uniform_, (10, 6), -1, 2),
    (init.normal_, (1, 6), 1, 0.5),
    (init.trunc_normal_, (10, 6)),
    (init.constant_, (10, 6), 0.25),
    (init.ones_, (10, 6)),
    (init.zeros_, (10, 6)),
    (init.eye_, (10, 6)),
    (init.dirac_, (6, 3, 2, 3), 2),
    (init.xavier_uniform_, (10, 6)),
    (init.xavier_normal_, (10, 6)),
    (init.kaiming_uniform_, (10, 6, 3)),
    (init.kaiming_normal_, (10, 6)),
    (init.orthogonal_, (10, 6)),
    (init.sparse_, (10, 6), 0.3),
    (init.lecun_uniform_, (10, 6)),
    (init.lecun_normal_, (10, 6)),
    (init.variance_scaling_, (10, 6)),
    (init.bridge(initium.delta_orthogonal()), (6, 5, 3)),
]


@case
def the_drop_in_follows_the_first_rank(mesh):
    for (function, shape, *arguments), where in itertools.product(CALLS, placements(mesh)):
        weight = nn.Parameter(split(blank(*shape), mesh, where))
        torch.manual_seed(dist.get_rank())
        assert function(weight, *arguments) is weight
        torch.manual_seed(0)
        holds(weight, function(blank(*shape), *arguments))
    bias = init.unit_forget_gate_(rows(blank(8), mesh))
    gathers_to(bias, torch.tensor([0.0, 0, 1, 1, 0, 0, 0, 0]))
    weight = rows(blank(10, 6, dtype=torch.complex64), mesh)
    for tensor, seed in (weight, dist.get_rank()), (whole := blank(10, 6).cfloat(), 0):
        init.xavier_uniform_(tensor, generator=torch.Generator().manual_seed(seed))
    holds(weight, whole)


@case
def a_seed_or_a_constant_communicates_nothing(mesh):
    weights = [rows(blank(*shape), mesh) for _, shape, *_ in CALLS]
    for weight, (function, shape, *arguments) in zip(weights, CALLS, strict=True):
        with silence():
            function(weight, *arguments, seed=np.int64(1), name="w")
        holds(weight, function(blank(*shape), *arguments, seed=1, name="w"))
    with CommDebugMode() as traffic:
        init.normal_(weights[0], seed=1, name="w")
        init.eye_(weights[2])
    assert traffic.get_total_counts() == 0
    holds(weights[0], init.normal_(blank(10, 6), seed=1, name="w"))


@case
def a_compiled_function_gives_the_same(mesh):
    weight = rows(blank(10, 6), mesh)
    torch.compile(lambda w: init.normal_(w, seed=1, name="w"), backend="eager")(weight)
    holds(weight, init.normal_(blank(10, 6), seed=1, name="w"))


@case
def fsdp2_with_and_without_tensor_parallelism(mesh):
    plain = nn.Sequential(nn.Embedding(7, 6), nn.Linear(6, 10), nn.Linear(10, 3))
    model = copy.deepcopy(plain).to("meta")
    if mesh.ndim == 2:
        parallelize_module(model, mesh["tp"], {"1": ColwiseParallel(), "2": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"] if mesh.ndim == 2 else mesh)
    assert init.normal_(model[1].weight).is_meta
    model.to_empty(device="cpu")
    for one in plain, model:
        for name, parameter in one.named_parameters():
            function = init.xavier_normal_ if parameter.ndim == 2 else init.uniform_
            function(parameter, seed=0, name=name)
        initium.fill(one[0].weight, initium.zeros(), region=5)
    for sharded, whole in zip(model.parameters(), plain.parameters(), strict=True):
        gathers_to(sharded, whole)
    torch.testing.assert_close(model(torch.arange(7)), plain(torch.arange(7)))


@case
def tensor_parallelism_alone(mesh):
    model = nn.Sequential(nn.Linear(6, 12), nn.Linear(12, 3))
    line = mesh["tp"] if mesh.ndim == 2 else mesh
    parallelize_module(model, line, {"0": ColwiseParallel(), "1": RowwiseParallel()})
    for parameter in model.parameters():
        init.normal_(parameter.data, seed=0, name="w")
        gathers_to(parameter, init.normal_(blank(*parameter.shape), seed=0, name="w"))


@case
def a_mesh_may_leave_out_ranks_or_reorder_them(mesh):
    size, rank = dist.get_world_size(), dist.get_rank()
    other = DeviceMesh("cpu", [[3, 0], [1, 2]] if mesh.ndim == 2 else list(range(size // 2, size)))
    first = other.mesh.flatten()[0].item()
    inside = other.get_coordinate() is not None
    assert dtensor.agreed(2**64 - 1 - rank, other) == 2**64 - 1 - (first if inside else rank)
    weight = rows(blank(10, 6), other)
    generators = [torch.Generator().manual_seed(seed) for seed in (rank, first, rank)]
    init.normal_(weight, generator=generators[0])
    holds(weight, init.normal_(blank(10, 6), generator=generators[1]))
    init.normal_(blank(1), generator=generators[2])
    assert torch.equal(generators[0].get_state(), generators[2].get_state())


@case
def autograd_sees_the_write(mesh):
    weight = nn.Parameter(rows(torch.ones(1, 6), mesh))
    loss = (weight * weight).sum()
    init.zeros_(weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@case
def a_view_is_filled_and_a_copy_is_refused(mesh):
    weight = nn.Parameter(rows(torch.ones(8, 6), mesh))
    init.zeros_(weight[:, :2])
    holds(weight, torch.tensor([0.0, 0, 1, 1, 1, 1]).repeat(8, 1))
    copies = [weight * 2] + [weight[3], weight.data[3]] * (mesh.size() > 1)
    for tensor in copies:
        with pytest.raises(ValueError, match="region="):
            init.zeros_(tensor)


@case
def what_cannot_be_filled_is_refused_on_every_rank(mesh):
    partial = DTensor.from_local(torch.ones(2, 2), mesh, [Partial()] * mesh.ndim)
    for function in init.ones_, init.normal_, functools.partial(initium.fill, init=initium.ones()):
        with pytest.raises(ValueError, match="Partial"):
            function(partial)
    with pytest.raises(ValueError, match="meta"):
        initium.fill(rows(blank(1, 2).to("meta"), mesh), initium.ones())
    with pytest.raises(ValueError, match="float16"):  # most ranks hold nothing of it
        init.normal_(rows(blank(1, 2).half(), mesh), std=1e9)
    wrong = DTensor.from_local(blank(9), mesh, [Shard(0)] * mesh.ndim, shape=(8,), stride=(1,))
    with pytest.raises(ValueError, match=r"local shard of shape \(9,\)"):
        init.ones_(wrong)


@case
def a_fake_tensor_is_returned(mesh):
    with FakeTensorMode():
        weight = DTensor.from_local(torch.empty(2, 2), mesh, [Shard(0)] * mesh.ndim)
        assert init.normal_(weight) is weight


@case
def fsdp1_is_refused_until_it_is_gathered(mesh):
    if mesh.ndim > 1 or mesh.size() == 1:  # one rank does not shard
        return
    for original in True, False:
        layer = nn.Linear(6, 10, bias=False)
        model = FullyShardedDataParallel(
            layer, device_id=torch.device("cpu"), use_orig_params=original
        )
        for function in init.zeros_, init.normal_, functools.partial(initium.fill, init=HE):
            with pytest.raises(ValueError, match="FullyShardedDataParallel"):
                function(next(model.parameters()))
        with FullyShardedDataParallel.summon_full_params(model):
            initium.fill(layer.weight, HE, **NAMED)
        with FullyShardedDataParallel.summon_full_params(model):
            assert torch.equal(layer.weight, initium.fill(blank(10, 6), HE, **NAMED))
