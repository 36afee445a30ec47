"""DTensor on real gloo ranks, on a pretended cluster, and the placeholders of other engines."""

import functools

import pytest
import torch

import initium
import processes
import worlds
from _initium_backends import dtensor
from _initium_backends.dtensor import placeholder
from initium import torch as init
from sharding.torch_cases import CASES


@pytest.fixture(scope="module", params=[1, 2, 3, 4], ids="{}-ranks".format)
def world(request):
    """Four ranks run each case twice: in a line, and as a 2×2 mesh."""
    return worlds.run("sharding.torch_cases", "run_all", request.param)


@pytest.mark.parametrize("case", CASES)
def test_on_every_rank(world, case):
    failures = [f"rank {rank}: {found[case]}" for rank, found in enumerate(world) if found[case]]
    assert not failures, "\n".join(failures)


def test_a_rank_of_4096_does_only_its_share():
    """Neither the weight, of 64 GiB, nor a list of its rows would fit in memory."""
    script = """
        import numpy as np, torch, initium
        from torch.distributed.tensor import DTensor, Shard, init_device_mesh
        from torch.distributed.tensor.placement_types import _StridedShard
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", rank=1029, world_size=4096, store=FakeStore())
        mesh, shape = init_device_mesh("cpu", (512, 8)), (2**32, 4)
        local = torch.empty(2**20, 4)
        where = [_StridedShard(0, split_factor=8), Shard(0)]
        weight = DTensor.from_local(local, mesh, where, shape=shape, stride=(4, 1))
        first = (5 * 512 + 128) * 2**20  # tensor-parallel rank 5, data-parallel rank 128
        named = dict(layout="out in", seed=0, name="w")
        initium.fill(weight, he := initium.he_normal(), **named)
        expected = initium.sample(he, shape, region=np.s_[first : first + 2**20], **named)
        print((local.numpy() == expected).all())
    """
    assert processes.run(script) == ["True"]


def test_plain_tensors_do_not_load_the_distributed_package():
    script = """
        import sys, torch
        from initium import torch as init

        init.zeros_(init.normal_(torch.empty(3)))
        print("torch.distributed.tensor" in sys.modules)
    """
    assert processes.run(script) == ["False"]


@pytest.mark.parametrize(
    "function",
    [
        init.ones_,
        init.eye_,
        init.normal_,
        init.kaiming_uniform_,
        init.lecun_normal_,
        functools.partial(init.xavier_normal_, seed=0, name="w"),
        functools.partial(initium.fill, init=initium.ones()),
        torch.compile(lambda weight: init.normal_(weight), backend="eager"),
    ],
    ids=["ones", "eye", "normal", "kaiming", "lecun", "seeded", "fill", "compiled"],
)
def test_a_zero3_placeholder_is_refused_until_it_is_gathered(function):
    """DeepSpeed keeps the parameter, notes its shape, and swaps its data."""
    weight = function(torch.nn.Parameter(torch.zeros(4, 3)))
    weight.ds_shape, weight.data = weight.shape, torch.empty(0)
    assert "ZeRO-3" in placeholder(weight)
    with pytest.raises(ValueError, match=r"\(4, 3\).*GatheredParameters"):
        function(weight)
    weight.data = torch.full((4, 3), torch.nan)
    assert placeholder(weight) is None
    assert function(weight).isfinite().all()


def test_uneven_strided_shards_of_an_old_pytorch_are_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.8.0"))
    held, cuts = dtensor._held.__wrapped__, ((0, 2), (0, 1))
    assert held((8,), cuts, (2, 2), (1, 0)) == ((range(2, 4),),)
    with pytest.raises(ValueError, match="Upgrade"):
        held((7,), cuts, (2, 2), (1, 0))
