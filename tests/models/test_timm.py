"""The models of timm as they are. `timm_cases.py` builds them."""

import json
from pathlib import Path

import pytest

import processes


@pytest.fixture(scope="module")
def found():
    script = Path(__file__).with_name("timm_cases.py").read_text("utf-8")
    return json.loads(" ".join(processes.run(script)))


@pytest.mark.parametrize("name", ["vit", "swin", "resnet", "convnext"])
def test_from_meta_equals_concrete(found, name):
    assert found[name] == {"weights": True, "buffers": True, "logits": True}


def test_tokens_layer_scales_and_fused_attention(found):
    assert found["vit parts"] == {
        "roles": ["embedding"] * 3,
        "layer scale": [0.125],
        "attends to zeros": True,
        "key fans": [24, 24],
    }


def test_a_layer_scale_that_timm_does_not_record_needs_a_rule(found):
    assert '"stages.0.blocks.0.gamma" has no initializer' in found["convnext error"]
