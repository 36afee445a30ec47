"""The models of Transformers as they are, against what the library itself builds and computes."""

import pytest
import torch
import transformers as hf
from accelerate import init_empty_weights

import initium
import worlds
from models.tiny_transformers import MODELS, TEXT, VISION, assert_equal, build, logits, tensors


def ready(model, recipe="llama", **options):
    return initium.initialize(model, recipe, seed=3, **options)


@pytest.mark.parametrize("name", MODELS)
def test_every_way_to_build_gives_one_model(name):
    concrete = build(name)
    buffers = {key: value.clone() for key, value in concrete.named_buffers()}
    for parameter in concrete.parameters():
        parameter.detach().fill_(torch.nan)
    ready(concrete)
    assert_equal(dict(concrete.named_buffers()), buffers)
    with init_empty_weights():
        empty = type(concrete)(concrete.config).eval()
    for abstract in (build(name, "meta"), empty):
        ready(abstract, device="cpu", prefix="")
        assert_equal(tensors(abstract), tensors(concrete))
        assert_equal(logits(abstract), logits(concrete))
        assert len(list(abstract.parameters())) == len(list(concrete.parameters()))


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"nemotron", "dinov2"}))
def test_constants_are_those_of_the_library(name):
    """Norms, biases and the like; each side draws the rest."""
    theirs, ours = tensors(build(name)), tensors(ready(build(name, "meta"), device="cpu"))
    constants = [key for key, value in theirs.items() if value.min() == value.max()]
    assert constants
    assert_equal({key: ours[key] for key in constants}, {key: theirs[key] for key in constants})


@pytest.mark.parametrize("name", ["llama", "gemma", "nemotron", "t5"])
def test_norms_start_neutral_even_without_their_model(name):
    model = build(name, "meta")
    norm = next(layer for layer in model.modules() if "Norm" in type(layer).__name__)
    ready(norm, prefix="norm", device="cpu")
    x = torch.tensor([1.0, -1.0]).repeat(1, 16)
    torch.testing.assert_close(norm(x), x, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["gpt2", "bert", "llama", "mixtral", "t5", "vit", "resnet"])
def test_the_library_does_not_overwrite_our_values(name):
    model = ready(build(name, "meta"), initium.uniform(bound=0.3), device="cpu")
    before = tensors(model)
    model.init_weights()
    model.post_init()
    assert_equal(tensors(model), before)


def test_the_library_still_initializes_what_we_left():
    model = build("llama", "meta").to_empty(device="cpu")
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.detach().fill_(torch.nan)
    head = ready(model, only="lm_head").lm_head.weight.clone()
    model.init_weights()
    assert logits(model).isfinite().all()
    assert_equal(model.lm_head.weight, head)


def test_reading_leaves_values_and_the_global_generator():
    model = hf.MambaModel(hf.MambaConfig(**TEXT))
    before, state = tensors(model), torch.get_rng_state()
    initium.plan(model, initium.keep)
    assert_equal((tensors(model), torch.get_rng_state()), (before, state))


def test_fused_phi3_is_llama():
    assert_equal(logits(ready(build("phi3", rms_norm_eps=1e-6))), logits(ready(build("llama"))))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("GPT2Model", {}),
        ("GPTNeoXModel", {}),
        ("BloomModel", {}),
        ("GPTBigCodeModel", {"multi_query": True}),
        ("GPTBigCodeModel", {"multi_query": False}),
        ("FalconModel", {"multi_query": True}),
        ("FalconModel", {"multi_query": False}),
        ("FalconModel", {"new_decoder_architecture": True, "num_kv_heads": 2}),
    ],
    ids=str,
)
def test_fused_blocks_are_what_the_forward_pass_takes_them_for(kind, options):
    kind = getattr(hf, kind)
    model = kind(kind.config_class(**TEXT, **options)).eval()
    for zeroed, other in (("key", "values"), ("value", "keys")):
        ready(model, rules={f"*.{zeroed}.weight": initium.zeros()})
        cache = model(torch.arange(3, 9)[None], use_cache=True).past_key_values.layers[0]
        assert not getattr(cache, f"{zeroed}s").any()
        assert getattr(cache, other).all()


def test_stacked_experts_are_the_same_in_every_order():
    mixtral, oss = (ready(build(x)).model.layers[0].mlp.experts for x in ("mixtral", "oss"))
    llama4 = build("llama4")
    ready(llama4, names={"feed_forward": "mlp"})
    llama4 = llama4.model.layers[0].feed_forward.experts
    name = "model.layers.0.mlp.experts.2.up_proj.weight"
    up = initium.sample(initium.normal(std=0.02), (48, 32), layout="out in", seed=3, name=name)
    assert_equal(mixtral.gate_up_proj[2, 48:], torch.from_numpy(up))
    assert_equal(oss.gate_up_proj[2, :, 1::2].T, torch.from_numpy(up))
    assert_equal(llama4.gate_up_proj.mT, mixtral.gate_up_proj)
    assert_equal(oss.down_proj.mT, mixtral.down_proj)


@pytest.mark.parametrize(
    ("model", "name", "fans"),
    [
        ("gpt2", "transformer.h.0.mlp.c_fc.weight", (32, 128)),
        ("gpt2", "transformer.h.0.attn.key.weight", (32, 32)),
        ("phi3", "model.layers.0.self_attn.k_proj.weight", (32, 16)),
        ("mixtral", "model.layers.0.mlp.gate.weight", (32, 3)),
        ("oss", "model.layers.0.mlp.router.weight", (32, 3)),
        ("oss", "model.layers.0.mlp.experts.1.down_proj.weight", (48, 32)),
    ],
    ids=str,
)
def test_fans(model, name, fans):
    parameter = initium.plan(build(model, "meta"), "keras")[name].parameter
    assert (parameter.role, parameter.fan_in, parameter.fan_out) == ("dense", *fans)


def test_layer_scales_keep_their_configured_value_unless_a_rule_says_otherwise():
    model = ready(build("dinov2", "meta"), rules={"*.layer_scale2.*": initium.ones()}, device="cpu")
    block = model.dinov2.encoder.layer[1]
    assert block.layer_scale1.lambda1.tolist() == [0.125] * 32
    assert block.layer_scale2.lambda1.tolist() == [1] * 32


def test_a_fixed_table_is_not_drawn():
    config = hf.DistilBertConfig(**TEXT, sinusoidal_pos_embds=True)
    theirs = hf.DistilBertModel(config).embeddings.position_embeddings.weight
    with torch.device("meta"):
        ours = hf.DistilBertModel(config)
    assert_equal(ready(ours, device="cpu").embeddings.position_embeddings.weight, theirs)


def test_a_fixed_table_does_not_depend_on_what_the_library_has_marked():
    concrete = hf.ViTMAEModel(hf.ViTMAEConfig(**VISION))
    with torch.device("meta"):
        abstract = hf.ViTMAEModel(concrete.config)
    assert_equal(tensors(ready(concrete)), tensors(ready(abstract, device="cpu")))


@pytest.mark.parametrize(("kind", "bias"), [("Mamba", "dt_proj.bias"), ("Mamba2", "dt_bias")])
def test_mamba_gets_its_own_values_or_asks_for_a_rule(kind, bias):
    config = getattr(hf, f"{kind}Config")(**TEXT, num_heads=4, head_dim=16, n_groups=1)
    theirs = getattr(hf, f"{kind}Model")(config)
    with torch.device("meta"):
        ours = type(theirs)(config)
    with pytest.raises(ValueError, match=rf'mixer\.{bias}" has no initializer'):
        ready(ours, device="cpu")
    ready(ours, rules={f"*.{bias}": initium.uniform(low=-6.9, high=-2.3)}, device="cpu")
    for key in ("A_log", "D"):
        assert_equal(*(getattr(x.layers[1].mixer, key) for x in (ours, theirs)))


def test_a_part_passed_alone_is_read_as_in_its_model():
    with torch.device("meta"):
        block = hf.MambaModel(hf.MambaConfig(**TEXT)).layers[0]
    with pytest.raises(ValueError, match=r'^"layers\.0\.mixer\.dt_proj\.bias" has no initializer'):
        ready(block, prefix="layers.0", device="cpu")
    rotary = ready(build("llama", "meta").model.rotary_emb, device="cpu")
    assert_equal(rotary.inv_freq, build("llama").model.rotary_emb.inv_freq)


def test_a_buffer_that_the_model_does_not_rebuild_is_named():
    model = build("llama", "meta")
    model.model.register_buffer("mystery", torch.ones(3, device="meta"))
    with pytest.raises(ValueError, match=r"model\.mystery"):
        ready(model, device="cpu")
    assert all(parameter.is_meta for parameter in model.parameters())


def test_a_llama_from_meta_under_fsdp2_gives_the_unsharded_logits():
    expected = logits(ready(build("llama", tie_word_embeddings=True)))
    for found, shard in worlds.run("models.tiny_transformers", "sharded_llama", 2):
        assert shard == (48, 32)
        assert_equal(found, expected)


@pytest.mark.parametrize("name", ["llama", "gemma", "bert"])
def test_buffers_that_to_empty_left_as_garbage_are_rebuilt(name):
    model = build(name, "meta").to_empty(device="cpu")
    for buffer in model.buffers():
        buffer.fill_(77)
    ready(model, initium.keep)
    assert all((buffer == 77).all() for buffer in model.buffers())
    assert_equal(dict(ready(model).named_buffers()), dict(build(name).named_buffers()))
