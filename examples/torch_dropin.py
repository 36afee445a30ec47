"""A small PyTorch network, trained for a few steps. Only the import of `init` is initium's."""

import torch
from torch import nn

from initium import torch as init  # was: from torch.nn import init


class Head(nn.Linear):
    def reset_parameters(self) -> None:
        init.trunc_normal_(self.weight, std=0.02)
        init.zeros_(self.bias)


def initialize(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d):
        init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        init.zeros_(module.bias)


def train(steps: int = 30) -> list[float]:
    """Learn which half of an image is the brighter one, and return the loss at each step."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), Head(8 * 6 * 6, 2))
    model.apply(initialize)

    images = torch.randn(128, 1, 8, 8)
    labels = images.reshape(128, 2, -1).sum(dim=2).argmax(dim=1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    first, *_, last = train()
    print(f"loss {first:.3f} -> {last:.3f}")
