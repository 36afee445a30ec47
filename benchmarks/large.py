"""Llamas from the meta device: whole on this CPU, and one rank's share of a very large one."""

import re
import subprocess
import sys
import time
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import initium
import timing

SMALL = (32_000, 1024, 2816, 16, 16, 16)  # 271 million parameters
HUGE = (128_256, 16_384, 53_248, 126, 128, 8)  # 406 billion
FIELDS = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"


def on_meta(sizes):
    config = LlamaConfig(**dict(zip([*FIELDS.split(), "num_key_value_heads"], sizes, strict=True)))
    with torch.device("meta"):
        return LlamaForCausalLM(config)


def ours(model):
    initium.initialize(model, "llama", seed=0, device="cpu")


def theirs(model):
    model.to_empty(device="cpu").init_weights()


def timed(function, model):
    start = time.perf_counter()
    function(model)
    return time.perf_counter() - start


def resident(field):
    """Linux's count in bytes. `getrusage` would report the peak of the parent process."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measured(function, ranks):
    """In this process: the time, the size of the rank's shards, and its peak memory beyond them."""
    model = on_meta(HUGE if ranks > 1 else SMALL)
    if ranks > 1:
        from torch.distributed.fsdp import fully_shard
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", rank=1, world_size=ranks, store=FakeStore())
        mesh = torch.distributed.init_device_mesh("cpu", (ranks,))
        for part in (*model.model.layers, model):
            fully_shard(part, mesh=mesh)
    before = resident("VmRSS")
    seconds = timed(function, model)
    peak = resident("VmHWM") - before
    held = sum(getattr(one, "_local_tensor", one).nbytes for one in model.parameters())
    return seconds, held, peak - held


def in_new_process(function, ranks):
    command = [sys.executable, __file__, function.__name__, str(ranks)]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    return tuple(map(float, output.split()[-3:]))


def main() -> None:
    timing.heading("A Llama from meta", "", "initium", "peer", "speed-up", "peak beyond the shards")
    peer = "`to_empty`, `init_weights`"
    warm = [min(timed(function, on_meta(SMALL)) for _ in range(4)) for function in (ours, theirs)]
    timing.row("271 M, warm", warm[0], {peer: warm[1]})
    labels = {1: "271 M, cold", 512: "406 B, one of 512 ranks", 4096: "406 B, one of 4,096 ranks"}
    for ranks, label in labels.items():
        (mine, held, extra), (other, _, _) = (in_new_process(f, ranks) for f in (ours, theirs))
        timing.row(f"{label} ({held / 1e9:.2f} GB)", mine, {peer: other}, f"{extra / 1e6:.0f} MB")


if __name__ == "__main__":
    print(*measured(globals()[sys.argv[1]], int(sys.argv[2])))
