"""A vision transformer from the meta device, with the recipe of timm's ViT."""

import torch
from transformers import ViTConfig, ViTForImageClassification

import initium

VIT = initium.Recipe(
    initium.normal(std=0.02),  # dense layers and the position table
    conv=initium.fan_in_uniform(),  # the patch embedding keeps PyTorch's default
    rules={"*.cls_token": initium.normal(std=1e-6)},
)

if __name__ == "__main__":
    config = ViTConfig(
        image_size=32,
        patch_size=8,
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_labels=10,
    )
    with torch.device("meta"):
        model = ViTForImageClassification(config)
    print(initium.plan(model, VIT))
    initium.initialize(model, VIT, seed=0, device="cpu")
    print("logits", tuple(model(torch.ones(2, 3, 32, 32)).logits.shape))
