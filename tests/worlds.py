"""Worlds of real processes on loopback. Starting one takes seconds, so run many cases in each.

    results = worlds.run("sharding.torch_cases", "everything", 4)

A module is named from this directory. Arguments and results are pickled.
"""

import datetime
import functools
import importlib
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_PATIENCE = 240  # seconds


def run(module, function, size, *arguments, engine="gloo"):
    """What `function(*arguments)` returns on each rank of a new world, in the order of the ranks.

    `engine` is "gloo" for `torch.distributed`, or "jax" for `jax.distributed` with two CPU devices
    in each process. If a rank fails, the others are ended and its output is the error.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = (module, function, size, arguments, engine, _free_port())
        (folder / "job").write_bytes(pickle.dumps(job))
        ranks = [_start(folder, rank) for rank in range(size)]
        try:
            _wait(ranks, folder)
        finally:
            for process in ranks:
                process.kill()
                process.wait()
        return [pickle.loads((folder / f"{rank}.result").read_bytes()) for rank in range(size)]


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _start(folder, rank):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    settings = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback, "JAX_NUM_CPU_DEVICES": "2"}
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [sys.executable, __file__, folder, str(rank)]
    with (folder / f"{rank}.log").open("w") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, env=inherited | settings)


def _wait(ranks, folder):
    deadline = time.monotonic() + _PATIENCE
    while set(codes := [process.poll() for process in ranks]) != {0}:
        if any(codes) or time.monotonic() > deadline:
            logs = [(folder / f"{rank}.log").read_text() for rank in range(len(ranks))]
            report = "".join(f"\n--- rank {rank}\n{log[-4000:]}" for rank, log in enumerate(logs))
            raise AssertionError(f"The ranks have the exit codes {codes}.{report}")
        time.sleep(0.05)


def _join_gloo(folder, port, size, rank):
    import torch.distributed as dist

    store, patience = dist.FileStore(str(folder / "store"), size), datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=patience)
    return dist.barrier


def _join_jax(folder, port, size, rank):
    import jax
    from jax._src.lib import _jax  # private: its collectives take no address from the outside

    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, size, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    return jax.distributed.shutdown


def _main(folder, rank):
    module, function, size, arguments, engine, port = pickle.loads((folder / "job").read_bytes())
    leave = {"gloo": _join_gloo, "jax": _join_jax}[engine](folder, port, size, rank)
    result = getattr(importlib.import_module(module), function)(*arguments)
    (folder / f"{rank}.result").write_bytes(pickle.dumps(result))
    leave()
    os._exit(0)  # the engines' threads can hang or abort while the interpreter shuts down


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
