"""An adapter starts as a no-op, and changes nothing about the weights that it wraps."""

import peft
import pytest
import torch

import initium
from initium import presets
from models.tiny_transformers import assert_equal, build, logits, tensors

CASES = {
    "llama": {"target_modules": ["q_proj", "down_proj", "embed_tokens"]},
    "gpt2": {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True},
    "resnet": {"target_modules": ["convolution"], "modules_to_save": ["classifier"]},
}


def adapted(name, device="cpu", **options):
    with torch.device(device):
        config = peft.LoraConfig(r=4, **CASES[name], **options)
        return peft.get_peft_model(build(name, device), config).eval()


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("name", CASES)
def test_lora_leaves_the_model_as_it_is_without(name, device):
    model = adapted(name, device, init_lora_weights=False)
    for recipe in sorted(set(presets.__all__) - ({"gpt2"} if name == "resnet" else set())):
        plain = initium.initialize(build(name), recipe, seed=1, prefix="")
        initium.initialize(model, recipe, seed=1, device="cpu")
        assert_equal(logits(model), logits(plain))
    assert_equal(tensors(model.unload()), tensors(plain))


def test_one_factor_is_random_so_that_the_adapter_can_learn():
    model = initium.initialize(adapted("llama", "meta"), "llama", seed=1, device="cpu")
    zero = {key.split(".")[-3:][1 if "embedding" in key else 0]: not value.any()
            for key, value in model.named_parameters() if "lora_" in key}  # fmt: skip
    assert zero == {
        "lora_A": False,
        "lora_B": True,
        "lora_embedding_A": True,
        "lora_embedding_B": False,
    }


def test_only_the_adapter():
    model = adapted("llama", init_lora_weights=False)
    initium.initialize(model, "llama", seed=1, only="*.lora_*")
    assert_equal(logits(model), logits(build("llama")))


@pytest.mark.parametrize(
    ("config", "name"),
    [
        (peft.LoraConfig(target_modules=["q_proj"], use_dora=True), "lora_"),
        (peft.LoraConfig(target_modules=["q_proj"], init_lora_weights="pissa"), "lora_"),
        (peft.IA3Config(target_modules=["k_proj"], feedforward_modules=[]), "ia3_l"),
    ],
    ids=["dora", "pissa", "ia3"],
)
def test_other_adapters_are_refused(config, name):
    model = peft.get_peft_model(build("llama"), config)
    before = tensors(model)
    with pytest.raises(ValueError, match=f"{name}.* has no initializer"):
        initium.initialize(model, "llama", seed=1)
    assert_equal(tensors(model), before)


def test_a_merged_adapter_is_refused_since_it_could_not_be_unmerged():
    model = adapted("llama", init_lora_weights=False)
    model.merge_adapter()
    with pytest.raises(ValueError, match=r"lora_.* has no initializer"):
        initium.initialize(model, "llama", seed=1, only="*.lora_*")


def test_a_rule_for_a_type_of_layer_leaves_the_adapter_a_no_op():
    rules = {torch.nn.Linear: initium.he_normal()}
    model, plain = adapted("llama"), build("llama")
    initium.initialize(model, "llama", rules=rules, seed=0)
    assert_equal(logits(model), logits(initium.initialize(plain, "llama", rules=rules, seed=0)))


def test_the_name_of_a_saved_module_means_its_trained_copy():
    model = adapted("resnet")
    before = model.classifier.original_module[1].weight.clone()
    initium.initialize(model, initium.zeros(), only="classifier.dense_0.*")
    assert not model.classifier.modules_to_save.default[1].weight.any()
    assert torch.equal(model.classifier.original_module[1].weight, before)


def test_a_saved_head_that_was_tied_starts_as_the_embedding():
    config = peft.LoraConfig(r=4, **CASES["gpt2"], modules_to_save=["lm_head"])
    with pytest.warns(UserWarning, match="tie"):
        model = peft.get_peft_model(build("gpt2"), config).eval()
    initium.initialize(model, "llama", seed=0)
    assert_equal(logits(model), logits(initium.initialize(build("gpt2"), "llama", seed=0)))
