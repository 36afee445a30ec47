"""`initium.torch` against `torch.nn.init`: names, signatures, distributions and errors."""

import inspect
import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.nn import init as builtin

from initium import torch as init

PUBLIC = [
    n
    for n, f in vars(builtin).items()
    if n[0] != "_" and getattr(f, "__module__", "") == builtin.__name__
]
CURRENT = [name for name in PUBLIC if f"{name}_" not in PUBLIC]
SHAPES = [(150, 40), (24, 40, 7), (32, 12, 5, 3)]
RANDOM = [
    ("uniform_", {}),
    ("uniform_", {"a": -0.3, "b": 1.7}),
    ("normal_", {}),
    ("normal_", {"mean": 0.5, "std": 0.02}),
    ("trunc_normal_", {}),
    ("trunc_normal_", {"std": 0.02}),
    ("trunc_normal_", {"mean": 1, "std": 2, "a": 0.5, "b": 1.25}),
    ("trunc_normal_", {"a": 0, "b": math.inf}),
    ("xavier_uniform_", {}),
    ("xavier_uniform_", {"gain": np.sqrt(2)}),
    ("xavier_normal_", {}),
    ("xavier_normal_", {"gain": 0.5}),
    *(
        (name, options)
        for name in ("kaiming_uniform_", "kaiming_normal_")
        for options in (
            {},
            {"a": math.sqrt(5)},
            {"a": None},
            {"a": 3, "mode": "FAN_OUT", "nonlinearity": "relu"},
            {"nonlinearity": "tanh"},
            {"nonlinearity": "selu", "mode": "fan_out"},
        )
    ),
    ("orthogonal_", {}),
    ("orthogonal_", {"gain": -3}),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def both(name, shape, dtype=torch.float32, **options):
    """Our result and PyTorch's, from one state of the global generator."""
    results = []
    for module in (init, builtin):
        torch.manual_seed(1)
        tensor = torch.full(shape, 7, dtype=dtype)
        assert getattr(module, name)(tensor, **options) is tensor
        results.append(tensor)
    return results


def assert_same_distribution(ours, theirs):
    assert stats.ks_2samp(ours.flatten().numpy(), theirs.flatten().numpy()).pvalue > 1e-4
    assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.05)


@pytest.mark.parametrize("name", CURRENT)
def test_signature_is_pytorchs_plus_keywords(name):
    def positional(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert name in init.__all__
    assert positional(init) == positional(builtin)
    extra = set(inspect.signature(getattr(init, name)).parameters)
    extra -= set(inspect.signature(getattr(builtin, name)).parameters)
    assert extra == (set() if name == "calculate_gain" else {"seed", "name", "layout"})


def test_other_attributes_are_forwarded():
    from initium.torch import _calculate_fan_in_and_fan_out

    assert _calculate_fan_in_and_fan_out(torch.empty(4, 3, 2)) == (6, 8)
    with pytest.warns(FutureWarning, match="deprecated"):
        assert init.constant(torch.empty(1), 3).item() == 3
    with pytest.raises(AttributeError, match=r"'initium\.torch' has no attribute 'he_'"):
        _ = init.he_


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(("name", "options"), RANDOM, ids=str)
def test_distribution_is_pytorchs(name, options, shape):
    ours, theirs = both(name, shape, **options)
    assert not torch.equal(ours, theirs), "the built-in served the call"
    assert_same_distribution(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", ["xavier_uniform_", "kaiming_normal_", "trunc_normal_"])
def test_other_dtypes(name, dtype):
    ours, theirs = both(name, (150, 40), dtype)
    assert not torch.equal(ours, theirs)
    assert_same_distribution(ours.double(), theirs.double())


@pytest.mark.parametrize(
    ("name", "options"),
    [case for case in RANDOM if case[0] not in ("trunc_normal_", "orthogonal_")],
    ids=str,
)
def test_both_parts_of_complex_values(name, options):
    ours, theirs = both(name, (150, 40), torch.complex64, **options)
    assert_same_distribution(ours.real, theirs.real)
    assert_same_distribution(ours.imag, theirs.imag)


@pytest.mark.parametrize("shape", [(100, 80), (7, 900)], ids=str)
@pytest.mark.parametrize("options", [{"sparsity": 0.07}, {"sparsity": 0.5, "std": 2}], ids=str)
def test_sparse(shape, options):
    ours, theirs = both("sparse_", shape, **options)
    assert not torch.equal(ours, theirs)
    assert torch.equal((ours == 0).sum(0), (theirs == 0).sum(0))
    assert_same_distribution(ours[ours != 0], theirs[theirs != 0])


@pytest.mark.parametrize("shape", [*SHAPES, (40, 3, 2)], ids=str)
def test_orthogonal_flattens_trailing_axes(shape):
    values = torch.linalg.svdvals(init.orthogonal_(torch.empty(shape), 2).flatten(1))
    torch.testing.assert_close(values, torch.full_like(values, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.complex64], ids=str)
@pytest.mark.parametrize("keywords", [{}, {"seed": 0, "name": "w"}], ids=str)
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("zeros_", (), {}),
        ("ones_", (3, 2), {}),
        ("constant_", (5,), {"val": -3}),
        ("eye_", (3, 5), {}),
        ("eye_", (5, 3), {}),
        ("dirac_", (4, 6, 3), {}),
        ("dirac_", (6, 2, 4, 3), {"groups": 2}),
        ("dirac_", (6, 4, 2, 1, 4), {"groups": 3}),
    ],
    ids=str,
)
def test_fixed_values_are_equal(name, shape, options, keywords, dtype):
    ours = getattr(init, name)(torch.full(shape, 7, dtype=dtype), **options, **keywords)
    assert torch.equal(ours, getattr(builtin, name)(torch.empty_like(ours), **options))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": 2, "b": 2}),
        ("normal_", {"mean": 3, "std": 0}),
        ("normal_", {"std": 1e-38}),
        ("normal_", {"std": True}),
        ("xavier_uniform_", {"gain": 0}),
        ("sparse_", {"sparsity": 1.5}),
        ("constant_", {"val": math.nan}),
    ],
    ids=str,
)
def test_odd_arguments_that_pytorch_takes(name, options):
    torch.testing.assert_close(*both(name, (6, 4), **options), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "tensor", "options"),
    [
        ("uniform_", torch.zeros(3), {"a": 1, "b": 0}),
        ("uniform_", torch.zeros(3), {"b": math.inf}),
        ("uniform_", torch.zeros(3, dtype=torch.int64), {}),
        ("uniform_", torch.zeros(3).expand(2, 3), {}),
        ("uniform_", np.zeros(3), {}),
        ("normal_", None, {}),
        ("normal_", torch.zeros(3), {"std": -1}),
        ("normal_", torch.zeros(3), {"std": "1"}),
        ("normal_", torch.zeros(3), {"std": [1]}),
        ("normal_", torch.zeros(3), {"generator": 5}),
        ("normal_", torch.zeros(3), {"generator": np.random.default_rng(0)}),
        ("normal_", torch.nn.UninitializedParameter(), {}),
        ("xavier_uniform_", torch.zeros(3), {}),
        ("xavier_uniform_", torch.zeros(3, 3), {"gain": -1}),
        ("xavier_normal_", torch.zeros(()), {}),
        ("kaiming_normal_", torch.zeros(3), {"mode": "fan_out"}),
        ("kaiming_normal_", torch.zeros(3, 3), {"mode": "fan_avg"}),
        ("kaiming_normal_", torch.zeros(3, 3), {"nonlinearity": "gelu"}),
        ("kaiming_uniform_", torch.zeros(3, 3), {"a": True}),
        ("orthogonal_", torch.zeros(3), {}),
        ("sparse_", torch.zeros(3, 3, 3), {"sparsity": 0.1}),
        ("eye_", torch.zeros(3, 3, 3), {}),
        ("dirac_", torch.zeros(3, 3), {}),
        ("dirac_", torch.zeros(3, 3, 3), {"groups": 2}),
        ("dirac_", torch.zeros(3, 3, 3), {"groups": 0}),
    ],
)
def test_errors_are_pytorchs(name, tensor, options):
    with pytest.raises(Exception) as theirs:  # noqa: PT011
        getattr(builtin, name)(tensor, **options)
    with pytest.raises(theirs.type) as ours:
        getattr(init, name)(tensor, **options)
    assert (ours.type, str(ours.value)) == (theirs.type, str(theirs.value))
    assert ours.value.__context__ is None


def test_a_tensor_argument_is_read_at_each_call():
    std = torch.tensor(1.0)
    init.normal_(torch.empty(5000), std=std)
    assert init.normal_(torch.empty(5000), std=std.mul_(9)).std() == pytest.approx(9, rel=0.05)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 0)], ids=str)
@pytest.mark.parametrize("name", sorted({name for name, _ in RANDOM}))
def test_empty_tensors(name, shape):
    assert getattr(init, name)(torch.empty(shape)).shape == shape


def test_tensors_on_which_pytorch_raises():
    def orthogonal(tensor):
        torch.manual_seed(0)
        return init.orthogonal_(tensor)

    plain = orthogonal(torch.empty(8, 4, 3, 3))
    assert torch.equal(orthogonal(plain.bfloat16()), plain.bfloat16())
    assert torch.equal(orthogonal(plain.to(memory_format=torch.channels_last)), plain)
    narrow = init.normal_(torch.empty(5000, dtype=torch.float8_e4m3fn))
    assert narrow.float().std() == pytest.approx(1, rel=0.05)
    tail = init.trunc_normal_(torch.empty(5000), a=5.5, b=1e6)
    assert tail.mean() == pytest.approx(stats.truncnorm.mean(5.5, 1e6), abs=0.01)
