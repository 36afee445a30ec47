"""Whole models on real gloo ranks. The oracle is the same model on one device."""

import traceback
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import initium
import worlds
from initium import testing

TOKENS = torch.arange(10)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(6), nn.Linear(6, 12), nn.Linear(12, 6)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 6, padding_idx=7)
        self.blocks = nn.ModuleDict({str(number): Block() for number in range(4)})
        self.rnn = nn.GRUCell(6, 6)
        self.gate = nn.Linear(6, 1)
        self.head = nn.Linear(6, 10, bias=False)
        self.head.weight = self.table.weight

    def forward(self, tokens):
        x = self.table(tokens)
        for block in self.blocks.values():
            x = block(x)
        return self.head(self.rnn(x) * self.gate(x))


def single(recipe="torch", seed=0, **options):
    return initium.initialize(Net().to(**options), recipe, seed=seed)


def sharded(device, data=None, tensor=None):
    with torch.device(device):
        model = Net()
    for block in model.blocks.values():
        if tensor:
            parallelize_module(block, tensor, {"up": ColwiseParallel(), "down": RowwiseParallel()})
        if data:
            fully_shard(block, mesh=data)
    return fully_shard(model, mesh=data) if data else model


def arrangements(line, square):
    yield {"data": line}
    yield {"tensor": line}
    if square:
        yield {"data": square}  # replicas of shards
        yield {"data": square["dp"], "tensor": square["tp"]}


def gathers_to(model, whole):
    state = model.state_dict()
    found = {key: x.full_tensor() if isinstance(x, DTensor) else x for key, x in state.items()}
    torch.testing.assert_close(found, whole.state_dict(), rtol=0, atol=0)


def shards_gather_to_the_bits_of_one_device(*meshes):
    for meshes_of in arrangements(*meshes):
        for device, recipe in ("cpu", "torch"), ("meta", "keras"):
            model, whole = sharded(device, **meshes_of), single(recipe)
            with mock.patch.object(dist, "broadcast", side_effect=AssertionError("communicated")):
                initium.initialize(model, recipe, seed=0)
            assert model.head.weight is model.table.weight
            gathers_to(model, whole)
            assert testing.fingerprint(model) == testing.fingerprint(whole)
            torch.testing.assert_close(model(TOKENS), whole(TOKENS))


def a_materialized_model_trains_in_its_dtype(line, square):
    model = sharded("meta", line)
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.01)]
    initium.initialize(model, "torch", seed=0, dtype="float64")
    whole = single(dtype=torch.float64)
    optimizers.append(torch.optim.SGD(whole.parameters(), lr=0.01))
    for one, optimizer in zip((model, whole), optimizers, strict=True):
        one(TOKENS).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(model(TOKENS), whole(TOKENS))


def a_write_after_a_forward_pass_lasts(line, square):
    model = sharded("cpu", line)
    model(TOKENS)
    initium.initialize(model, "torch", seed=0)
    torch.testing.assert_close(model(TOKENS), single()(TOKENS))
    gathers_to(model, single())


def a_part_of_a_gathered_model_is_refused(line, square):
    model = sharded("cpu", line)
    model(TOKENS)
    with pytest.raises(ValueError, match=r'"gate\.weight" is a copy that FSDP gathered'):
        initium.initialize(model.gate, "torch", seed=0, prefix="gate")
    model.reshard()
    gathers_to(initium.initialize(model.gate, "torch", seed=0, prefix="gate"), single().gate)


def unseeded_ranks_follow_the_first(*meshes):
    replicas = nn.parallel.DistributedDataParallel(Net())
    for model in [replicas, *(sharded("meta", **x) for x in arrangements(*meshes))]:
        torch.manual_seed(dist.get_rank())
        initium.initialize(model, "torch")
        whole = single(seed=torch.Generator().manual_seed(0))
        gathers_to(getattr(model, "module", model), whole)


def missing_keys_select_in_a_wrapped_and_sharded_model(line, square):
    with torch.device("meta"):
        model = Net()
    model.blocks["1"] = fully_shard(checkpoint_wrapper(model.blocks["1"]), mesh=line)
    fully_shard(model, mesh=line)
    state = initium.initialize(sharded("meta", line), "torch", seed=0).state_dict()
    saved = {key: x for key, x in state.items() if not key.startswith(("blocks.1", "gate"))}
    result = model.load_state_dict(saved, strict=False, assign=True)
    gathers_to(initium.initialize(model, "torch", seed=0, only=result), single())


def fsdp1_is_refused(line, square):
    for original in True, False:
        model = FullyShardedDataParallel(
            Block(), device_id=torch.device("cpu"), use_orig_params=original
        )
        with pytest.raises(ValueError, match="flattened by FullyShardedDataParallel"):
            initium.initialize(model, "torch", seed=0)


CASES = [
    shards_gather_to_the_bits_of_one_device,
    a_materialized_model_trains_in_its_dtype,
    a_write_after_a_forward_pass_lasts,
    a_part_of_a_gathered_model_is_refused,
    unseeded_ranks_follow_the_first,
    missing_keys_select_in_a_wrapped_and_sharded_model,
    fsdp1_is_refused,
]


def run(cases):
    """The traceback of each case that fails."""
    size, failures = dist.get_world_size(), {}
    line = init_device_mesh("cpu", (size,))
    square = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")) if size == 4 else None
    for case in cases:
        try:
            globals()[case](line, square)
        except (Exception, pytest.fail.Exception):
            failures[case] = traceback.format_exc()
    return failures


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_on_every_rank(size):
    """Four ranks, in a line and as a 2×2 mesh, run all cases. Fewer run the first."""
    cases = [case.__name__ for case in (CASES if size == 4 else CASES[:1])]
    world = worlds.run("models.test_torch_sharded", "run", size, cases)
    failures = [f"rank {rank}: {x}" for rank, found in enumerate(world) for x in found.values()]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("kind", [nn.ModuleDict, nn.ModuleList, nn.Sequential])
def test_a_pipeline_stage_gets_the_values_of_the_whole_model(kind):
    with torch.device("meta"):
        stage = Net()
    stage.rnn = stage.gate = stage.table = stage.head = None
    later = [stage.blocks["2"], stage.blocks["3"]]
    stage.blocks = {
        nn.ModuleDict: nn.ModuleDict(zip("23", later, strict=True)),
        nn.ModuleList: nn.ModuleList([None, None, *later]),
        nn.Sequential: nn.Sequential(*stage.blocks.values())[2:],
    }[kind]
    state, whole = initium.initialize(stage, "torch", seed=0).state_dict(), single().state_dict()
    expected = {key: x for key, x in whole.items() if key.startswith(("blocks.2", "blocks.3"))}
    torch.testing.assert_close(state, expected, rtol=0, atol=0)


def test_a_last_stage_draws_a_tied_head_as_the_embedding():
    stage = nn.ModuleDict({"head": nn.Linear(6, 10, bias=False, device="meta")})
    rules = {"table.weight": initium.normal(std=1)}
    initium.initialize(stage, "torch", seed=0, names={"head": "table"}, rules=rules)
    assert torch.equal(stage.head.weight[:7], single().table.weight[:7])
