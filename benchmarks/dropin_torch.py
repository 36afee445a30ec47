"""Each function of `initium.torch` beside `torch.nn.init`'s, in place on float32 tensors."""

import time
from functools import partial

import torch

import timing
from initium import torch as init

SIDES = (64, 512, 4096)
FUNCTIONS: dict[str, tuple[float, ...]] = {
    "uniform_": (),
    "normal_": (),
    "trunc_normal_": (),
    "xavier_uniform_": (),
    "xavier_normal_": (),
    "kaiming_uniform_": (),
    "kaiming_normal_": (),
    "orthogonal_": (),
    "sparse_": (0.1,),
    "constant_": (0.5,),
    "ones_": (),
    "zeros_": (),
    "eye_": (),
    "dirac_": (),
}
COLD = (("kaiming_uniform_", 64), ("kaiming_uniform_", 4096), ("trunc_normal_", 4096))
IMPORTS = "from initium import torch as init", "from torch.nn import init"


def warm(function: str, side: int) -> list[float]:
    tensor = torch.zeros((side, side, 1) if function == "dirac_" else (side, side))
    calls = [
        partial(getattr(module, function), tensor, *FUNCTIONS[function])
        for module in (init, torch.nn.init)
    ]
    if (function, side) != ("orthogonal_", SIDES[-1]):
        return [timing.best(call, budget=0.05) for call in calls]
    times = []  # one call takes seconds, and the smaller sizes have warmed it up
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def cold(function: str, side: int) -> list[float]:
    statement = f"init.{function}(torch.empty({side}, {side}))"
    return [timing.cold("import torch", f"{line}\n{statement}", runs=2) for line in IMPORTS]


def main() -> None:
    timing.heading("PyTorch drop-in, warm")
    for function in FUNCTIONS:
        for side in SIDES:
            ours, theirs = warm(function, side)
            timing.row(f"`{function}` {side}²", ours, {"torch": theirs})
    timing.heading("PyTorch drop-in, cold: our import and the first call, in a new process")
    for function, side in COLD:
        ours, theirs = cold(function, side)
        timing.row(f"`{function}` {side}²", ours, {"torch": theirs})


if __name__ == "__main__":
    main()
