"""Real timm models, in a process of their own, with a stand-in for torchvision.

timm imports torchvision for its data pipeline and for frozen batch norms. No model here uses it.
"""

import json
import sys
from unittest import mock

import torch

import initium

for part in ("", ".datasets", ".ops.misc", ".transforms", ".transforms.functional"):
    sys.modules[f"torchvision{part}"] = mock.MagicMock()
sys.modules["torchvision.ops.misc"].FrozenBatchNorm2d = type("Frozen", (torch.nn.Module,), {})

import timm  # noqa: E402

SMALL = {"img_size": 32, "embed_dim": 24, "num_classes": 5}
MODELS = {
    "vit": ("vit_tiny_patch16_224", SMALL | {"depth": 2, "init_values": 0.125, "reg_tokens": 2}),
    "swin": (
        "swin_tiny_patch4_window7_224",
        SMALL | {"depths": (2, 2), "num_heads": (2, 2), "window_size": 4},
    ),
    "resnet": ("resnet10t", {"channels": (8, 8, 16, 16), "num_classes": 5}),
    "convnext": ("convnext_atto", {"dims": (8, 8, 16, 16), "depths": (1, 1, 1, 1)}),
}
RULES = {"convnext": {"*.gamma": initium.constant(1e-6)}}


def build(name, device="cpu"):
    with torch.device(device):
        return timm.create_model(MODELS[name][0], **MODELS[name][1]).eval()


def from_meta(name):
    concrete, abstract = build(name), build(name, "meta")
    buffers = {key: value.clone() for key, value in concrete.named_buffers()}
    initium.initialize(concrete, "resnet", seed=0, rules=RULES.get(name))
    initium.initialize(abstract, "resnet", seed=0, rules=RULES.get(name), device="cpu", prefix="")
    x = torch.linspace(-1, 1, 3 * 32 * 32).reshape(1, 3, 32, 32)
    with torch.no_grad():
        return {
            "weights": all(map(torch.equal, concrete.parameters(), abstract.parameters())),
            "buffers": all(torch.equal(abstract.get_buffer(k), v) for k, v in buffers.items()),
            "logits": torch.equal(concrete(x), abstract(x)),
        }


def vit():
    model = build("vit", "meta")
    initium.initialize(model, "llama", seed=0, rules={"*.value.*": initium.zeros()}, device="cpu")
    rows, block = initium.plan(model, "llama"), model.blocks[1]
    return {
        "roles": [rows[name].parameter.role for name in ("cls_token", "reg_token", "pos_embed")],
        "layer scale": block.ls2.gamma.unique().tolist(),
        "attends to zeros": not block.attn(torch.ones(1, 3, 24)).any(),
        "key fans": [
            getattr(rows["blocks.1.attn.key.weight"].parameter, f"fan_{x}") for x in ("in", "out")
        ],
    }


def convnext_error():
    try:
        initium.plan(build("convnext", "meta"), "resnet")
    except ValueError as error:
        return str(error)
    return ""


found = {name: from_meta(name) for name in MODELS}
print(json.dumps(found | {"vit parts": vit(), "convnext error": convnext_error()}))
