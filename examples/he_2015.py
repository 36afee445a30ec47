"""He et al. (2015), figure 3, on scikit-learn's digits: 30 ReLU layers stall from Glorot's
initialization and learn from He's, and `signal` says so before the first step.

    python examples/he_2015.py [picture.png]
"""

import itertools
import sys

import torch
from sklearn.datasets import load_digits
from torch import nn

import initium
from initium import diagnostics

DEPTH, WIDTH, STEPS = 30, 64, 400
INITS = {"He": initium.he_normal(), "Glorot": initium.glorot_normal()}


def network(init: initium.Initializer) -> nn.Module:
    sizes = itertools.pairwise([64, *[WIDTH] * (DEPTH - 1), 10])
    layers = [layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())]
    return initium.initialize(nn.Sequential(*layers[:-1]), init, seed=0, prefix="")


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> list[float]:
    """The error on all images after every tenth step of plain SGD."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.002, momentum=0.9)
    batches = torch.randint(len(images), (STEPS, 64), generator=torch.Generator().manual_seed(0))
    errors = []
    for step, batch in enumerate(batches):
        if step % 10 == 0:
            with torch.no_grad():
                errors.append((model(images).argmax(1) != labels).float().mean().item())
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
    return errors


def draw(reports: dict[str, diagnostics.Signal], errors: dict[str, list[float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.5), layout="constrained")
    *before, after = figure.subplots(1, 3)
    diagnostics.plot_signal(reports, axes=before)
    for (name, curve), colour in zip(errors.items(), ("#0072b2", "#d55e00"), strict=True):
        after.plot(range(0, STEPS, 10), curve, color=colour, label=name)
    for ax in before:
        ax.set_title(f"{ax.get_title()}, before training")
    after.set(title="Training", xlabel="step", ylabel="training error", ylim=(0, 1))
    after.spines[["top", "right"]].set_visible(False)
    after.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    pixels, digits = load_digits(return_X_y=True)
    images = torch.tensor((pixels - pixels.mean(0)) / pixels.std(), dtype=torch.float32)
    labels = torch.tensor(digits)

    models = {name: network(init) for name, init in INITS.items()}
    reports = {name: diagnostics.signal(model, images[:256]) for name, model in models.items()}
    for name, report in reports.items():
        print(f"{name}: {report.verdict}")
    assert reports["He"].ok
    assert reports["Glorot"].fault == "vanishes"

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the layers are too small to share
    errors = {name: train(model, images, labels) for name, model in models.items()}
    torch.set_num_threads(threads)
    for name, curve in errors.items():
        print(f"{name}: {curve[-1]:.0%} training error")
    assert errors["He"][-1] < 0.3
    assert errors["Glorot"][-1] > 0.7

    if len(sys.argv) > 1:
        draw(reports, errors, sys.argv[1])
