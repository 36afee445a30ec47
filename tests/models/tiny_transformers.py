"""Tiny configurations of the models of Transformers, and the work of one rank of FSDP2."""

import pytest
import torch
import transformers as hf

import initium

TEXT = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = GROUPED | {"num_local_experts": 3, "num_experts_per_tok": 2}
VISION = TEXT | {"image_size": 16, "patch_size": 8}
MODELS = {
    "gpt2": ("GPT2LMHeadModel", TEXT),
    "bert": ("BertForMaskedLM", TEXT),
    "llama": ("LlamaForCausalLM", GROUPED),
    "gemma": ("GemmaForCausalLM", GROUPED),
    "nemotron": ("NemotronForCausalLM", GROUPED),
    "phi3": ("Phi3ForCausalLM", GROUPED),
    "neox": ("GPTNeoXForCausalLM", TEXT),
    "mixtral": ("MixtralForCausalLM", EXPERTS),
    "oss": ("GptOssForCausalLM", EXPERTS | {"rope_parameters": {"rope_type": "default"}}),
    "llama4": ("Llama4ForCausalLM", EXPERTS | {"intermediate_size_mlp": 48}),
    "t5": ("T5ForConditionalGeneration", TEXT | {"d_kv": 8, "d_ff": 48, "num_decoder_layers": 2}),
    "vit": ("ViTForImageClassification", VISION),
    "dinov2": ("Dinov2ForImageClassification", VISION | {"layerscale_value": 0.125}),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
    ),
}


def build(name, device="cpu", **options):
    kind, config = MODELS[name]
    kind = getattr(hf, kind)
    torch.manual_seed(0)
    with torch.device(device):
        return kind(kind.config_class(**config | options)).eval()


def logits(model):
    ids = torch.arange(3, 15).reshape(2, 6)
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.linspace(-1, 1, 2 * 3 * 16 * 16).reshape(2, 3, 16, 16)}
    else:
        inputs = {"input_ids": ids}
        inputs |= {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(**inputs).logits


def tensors(model):
    named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
    return {name: tensor.detach().clone() for name, tensor in named}


def assert_equal(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def sharded_llama():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

    lopsided = build("llama", "meta", tie_word_embeddings=True)
    parallelize_module(lopsided.lm_head, init_device_mesh("cpu", (2,)), ColwiseParallel())
    with pytest.raises(ValueError, match=r'embed_tokens\.weight" is tied .* sharded differently'):
        initium.initialize(lopsided, "llama", seed=3)

    model = build("llama", "meta", tie_word_embeddings=True)
    for part in (*model.model.layers, model):
        fully_shard(part)
    initium.initialize(model, "llama", seed=3, device="cpu")
    shard = model.lm_head.weight.to_local().shape
    return logits(model), shard
