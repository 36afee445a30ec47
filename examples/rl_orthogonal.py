"""The orthogonal gains of PPO, as in Stable-Baselines3: √2 in the body, and one for each head."""

import torch
from torch import nn

import initium

PPO = initium.Recipe(
    initium.orthogonal(gain=2**0.5),
    rules={
        "policy.weight": initium.orthogonal(gain=0.01),  # so that all actions start equally likely
        "value.weight": initium.orthogonal(gain=1),
    },
)


class Agent(nn.Module):
    def __init__(self, observations: int, actions: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(observations, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
        )
        self.policy, self.value = nn.Linear(64, actions), nn.Linear(64, 1)

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.body(observation)
        return self.policy(features).softmax(dim=-1), self.value(features)


if __name__ == "__main__":
    agent = initium.initialize(Agent(8, 4), PPO, seed=0)
    print(initium.plan(agent, PPO))
    probabilities, _ = agent(torch.ones(8))
    print("action probabilities", [round(p, 3) for p in probabilities.tolist()])
