"""`initium.torch` wherever `torch.nn.init` is used: modules, views, modes and Transformers."""

import runpy
from pathlib import Path

import pytest
import torch
import transformers
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from transformers.initialization import no_init_weights

from initium import torch as init

EXAMPLE = Path(__file__).parents[2] / "examples" / "torch_dropin.py"
RANDOM = ["uniform_", "trunc_normal_", "kaiming_normal_", "orthogonal_", "lecun_normal_"]
KEYWORDS = [{}, {"seed": 0, "name": "w"}]


def drawn(function, tensor, seed=0, **options):
    torch.manual_seed(seed)
    return getattr(init, function)(tensor, **options)


@pytest.mark.parametrize("function", RANDOM)
def test_follows_manual_seed_and_generator(function):
    first = drawn(function, torch.empty(6, 4))
    assert not torch.equal(first, getattr(init, function)(torch.empty(6, 4)))
    assert not torch.equal(first, drawn(function, torch.empty(6, 4), seed=1))
    generator = torch.Generator().manual_seed(0)
    assert torch.equal(first, drawn(function, torch.empty(6, 4), seed=9, generator=generator))
    assert torch.equal(torch.get_rng_state(), torch.manual_seed(9).get_state())
    assert not torch.equal(first, drawn(function, torch.empty(6, 4), generator=generator))


@pytest.mark.parametrize("function", RANDOM)
def test_parameters_views_and_channels_last(function):
    shape = (6, 4, 3, 2)
    wanted = drawn(function, torch.empty(shape))
    parameter = nn.Parameter(torch.empty(shape).to(memory_format=torch.channels_last))
    assert drawn(function, parameter) is parameter
    assert torch.equal(parameter, wanted)
    assert parameter.is_leaf
    assert parameter.requires_grad
    fused = nn.Parameter(torch.zeros(12, *shape[1:]))
    drawn(function, fused[1::2])
    assert torch.equal(fused[1::2], wanted)
    assert not fused[::2].any()


def test_a_fill_between_forward_and_backward_is_caught():
    weight = nn.Parameter(torch.ones(3))
    loss = weight.square().sum()
    init.normal_(weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
@pytest.mark.parametrize("function", [*RANDOM, "zeros_", "eye_"])
def test_meta_and_fake_tensors_are_returned(function, keywords):
    fakes = (function, keywords) != ("trunc_normal_", {})  # PyTorch's reads the values back
    for setting in [torch.device("meta"), FakeTensorMode()][: 1 + fakes]:
        with setting:
            tensor = nn.Parameter(torch.empty(6, 4))
            assert getattr(init, function)(tensor, **keywords) is tensor


def test_a_default_device_changes_no_value():
    wanted, tensor = drawn("normal_", torch.empty(9)), torch.empty(9)
    with torch.device("meta"):
        assert torch.equal(drawn("normal_", tensor), wanted)


def test_function_modes_and_subclasses_see_pytorchs_function():
    class SkipInit(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return kwargs["tensor"] if func is nn.init.uniform_ else func(*args, **kwargs or {})

    class Sharded(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func

    tensor = torch.zeros(3)
    with SkipInit():
        init.uniform_(tensor)
    assert not tensor.any()
    assert init.normal_(tensor.as_subclass(Sharded)) is nn.init.normal_


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
def test_tracers_record_the_write(keywords):
    def function(tensor):
        return init.uniform_(tensor, 1, 2, **keywords)

    assert make_fx(function)(torch.zeros(5))(torch.zeros(5)).min() >= 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_trace_records_the_write():
    traced = torch.jit.trace(lambda x: init.uniform_(x, 1, 2), torch.zeros(5), check_trace=False)
    assert traced(torch.zeros(5)).min() >= 1


def test_functions_may_be_assigned_into_pytorch(monkeypatch):
    wanted = drawn("kaiming_uniform_", torch.empty(4, 3), a=5**0.5)
    for name in ("kaiming_uniform_", "ones_", "dirac_"):
        monkeypatch.setattr(nn.init, name, getattr(init, name))
    torch.manual_seed(0)
    assert torch.equal(nn.Linear(3, 4).weight, wanted)
    assert nn.LayerNorm(2).weight.tolist() == [1, 1]
    assert nn.Linear(3, 4, device="meta").weight.is_meta


@pytest.mark.parametrize("line", ["from initium import torch as init", "from torch.nn import init"])
def test_example_trains_with_either_import(line, tmp_path):
    """It calls the functions in `reset_parameters` and through `Module.apply`."""
    script = tmp_path / "example.py"
    script.write_text(EXAMPLE.read_text().replace("from initium import torch as init", line))
    assert line in script.read_text()
    losses = runpy.run_path(str(script))["train"]()
    assert losses[-1] < losses[0] / 2


class Config(transformers.PretrainedConfig):
    model_type = "initium-test"


class Model(transformers.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 2)
        self.post_init()

    def _init_weights(self, module):
        if isinstance(module, nn.Linear):
            init.uniform_(module.weight, 10, 11, **self.config.keywords)
            init.constant_(module.bias, 5, **self.config.keywords)


@pytest.mark.parametrize("keywords", KEYWORDS, ids=str)
@pytest.mark.parametrize("missing", ["head.weight", "head.bias"])
def test_from_pretrained_fills_only_the_missing_key(missing, keywords, tmp_path):
    model = Model(Config(keywords=keywords))
    saved = {name: torch.full_like(value, -1) for name, value in model.state_dict().items()}
    del saved[missing]
    model.save_pretrained(tmp_path, state_dict=dict(saved))
    loaded = Model.from_pretrained(tmp_path)
    for name, value in loaded.state_dict().items():
        assert value.min() >= 5 if name == missing else torch.equal(value, saved[name]), name
    assert init.uniform_(loaded.body.weight).min() >= 0, "outside, a loaded tensor is like any"


def test_no_init_weights_is_obeyed():
    with no_init_weights():
        assert not init.normal_(torch.zeros(3)).any()
