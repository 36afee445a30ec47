"""`initium.jax` beside `jax.nn.initializers`: names, signatures, distributions and errors."""

import inspect
import itertools

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import initializers as theirs
from scipy import stats

from initium import jax as ours

KEY = jax.random.key(0)
NAMES = [name for name in dir(theirs) if not name.startswith("_")]
MATRIX, KERNEL, VECTOR = (96, 320), (3, 5, 32, 64), (30720,)
PRESETS = [name for name in NAMES if name.endswith(("_normal", "_uniform")) and name[0] != "t"]
MODES = ("fan_in", "fan_out", "fan_avg", "fan_geo_avg")
DISTRIBUTIONS = ("normal", "uniform", "truncated_normal")


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, p.default) for p in found]


def both(name, arguments, shape, dtype=None):
    drawn = (getattr(module, name)(*arguments)(KEY, shape, dtype) for module in (ours, theirs))
    mine, builtin = map(np.asarray, drawn)
    assert (mine.shape, mine.dtype) == (builtin.shape, builtin.dtype)
    return mine, builtin


def assert_alike(mine, builtin):
    assert stats.ks_2samp(mine.ravel(), builtin.ravel(), method="asymp").pvalue > 1e-4
    assert mine.std() == pytest.approx(builtin.std(), rel=4 / mine.size**0.5)


@pytest.mark.parametrize("name", NAMES)
def test_every_name_has_the_builtin_signature(name):
    assert name in ours.__all__
    mine, builtin = parameters(getattr(ours, name)), parameters(getattr(theirs, name))
    assert mine[: len(builtin)] == builtin
    assert mine[len(builtin) :] in ([], [("layout", inspect.Parameter.KEYWORD_ONLY, None)])


def test_synonyms_and_the_names_of_flax():
    for a, b in itertools.combinations(NAMES, 2):
        assert (vars(ours)[a] is vars(ours)[b]) == (vars(theirs)[a] is vars(theirs)[b])
    assert {name for name in dir(flax.linen.initializers) if name[0] != "_"} <= set(ours.__all__)
    assert (ours.zeros_init(), ours.ones_init()) == (ours.zeros, ours.ones)


def test_the_result_has_the_builtin_parameters():
    names = [list(inspect.signature(module.normal()).parameters) for module in (ours, theirs)]
    assert names[0] == names[1]
    assert isinstance(ours.normal(), theirs.Initializer)


CASES = [
    *((name, (), shape) for name in PRESETS for shape in (MATRIX, KERNEL)),
    *((name, (), s) for name in DISTRIBUTIONS for s in (VECTOR, MATRIX, KERNEL)),
    *((name, (scale,), MATRIX) for name in DISTRIBUTIONS for scale in (3, -0.5)),
    *(("variance_scaling", (0.3, m, d), KERNEL) for m in MODES for d in DISTRIBUTIONS),
    ("truncated_normal", (0.5, None, -1, 3), MATRIX),
    ("truncated_normal", (-0.5, None, -1, 3), MATRIX),
    ("truncated_normal", (2.0, None, 1, np.inf), MATRIX),
    ("truncated_normal", (2.0, None, np.linspace(-3, 0, 320), 1), MATRIX),
    ("normal", (np.linspace(0.1, 2, 320),), MATRIX),
    ("variance_scaling", (np.linspace(0.1, 2, 320), "fan_in", "uniform"), MATRIX),
    ("orthogonal", (), MATRIX),
    ("orthogonal", (-2.0, 2), KERNEL),
]


@pytest.mark.parametrize(("name", "arguments", "shape"), CASES)
def test_samples_match_the_builtin(name, arguments, shape):
    assert_alike(*both(name, arguments, shape))


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        ((1, 0), MATRIX),
        ((-2, 0), MATRIX),  # Flax's Embed: one axis is both
        (((), -1), MATRIX),
        ((0, 0), VECTOR),
        ((-1, ()), VECTOR),
        ((-2, -1, 0), KERNEL),
        (([0, 2], (1, 3)), KERNEL),
        ((3, 2, (0, 1)), KERNEL),
        ((1, 3, 1), KERNEL),
    ],
)
def test_axes_give_the_builtin_fans(axes, shape, mode):
    mine, builtin = both("variance_scaling", (1.0, mode, "uniform", *axes), shape)
    assert mine.max() == pytest.approx(builtin.max(), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("normal", (0.3,)),
        ("normal", (0.3j,)),
        ("orthogonal", (2.0,)),
        *(("variance_scaling", (2.0, "fan_avg", d)) for d in DISTRIBUTIONS),
    ],
)
def test_complex_samples_match_the_builtin(name, arguments):
    mine, builtin = both(name, arguments, MATRIX, jnp.complex64)
    for view in (np.real, np.imag, np.abs, np.angle):
        assert_alike(view(mine), view(builtin))
    traced = jax.jit(lambda key: vars(ours)[name](*arguments)(key, (4, 4), "complex64"))(KEY)
    np.testing.assert_allclose(traced, vars(ours)[name](*arguments)(KEY, (4, 4), complex), 1e-4)


@pytest.mark.parametrize("shape", [(8, 20), (20, 8), (2, 3, 4, 5)])
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_orthogonal_along_the_column_axis(shape, axis):
    values = np.asarray(ours.orthogonal(3, axis)(KEY, shape))
    matrix = np.moveaxis(values, axis, -1).reshape(-1, shape[axis])
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 3, 1e-5)


@pytest.mark.parametrize(("kernel", "axis"), [((3,), -1), ((4, 3), -2), ((2, 1, 5), 1)])
def test_delta_orthogonal_matches_the_builtin(kernel, axis):
    mine, builtin = both("delta_orthogonal", (2.0, axis), (*kernel, 48, 64))
    np.testing.assert_array_equal(mine != 0, builtin != 0)
    centre = mine[mine != 0].reshape(48, 64)
    np.testing.assert_allclose(centre @ centre.T, 4 * np.eye(48), atol=1e-5)
    assert_alike(centre, builtin[builtin != 0])


@pytest.mark.parametrize("dtype", [None, "bfloat16", bool, int, jnp.int4, jnp.float8_e3m4, complex])
def test_constants_equal_the_builtin(dtype):
    for pick in (lambda m: m.zeros, lambda m: m.ones, lambda m: m.constant(np.array([1, 0, 1]))):
        mine, builtin = (np.asarray(pick(module)(None, [2, 3], dtype)) for module in (ours, theirs))
        assert (mine.dtype, mine.tolist()) == (builtin.dtype, builtin.tolist())


@pytest.mark.parametrize("value", [0.1, -np.inf, True, np.array([[1.0], [2.5]]), jnp.arange(3.0)])
def test_constant_values(value):
    np.testing.assert_array_equal(*both("constant", (value,), (2, 3)))


@pytest.mark.parametrize("name", [*DISTRIBUTIONS, "orthogonal"])
def test_a_zero_scale_gives_zeros(name):
    np.testing.assert_array_equal(*both(name, (0,), (2, 3)))


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("made", [None, float, jnp.bfloat16])
@pytest.mark.parametrize("called", [(), (None,), ("float16",), (complex,)])
def test_dtypes_follow_the_builtin(x64, made, called):
    with jax.enable_x64(x64):
        expected = jax.eval_shape(lambda: theirs.normal(1.0, made)(KEY, (2,), *called))
        assert ours.normal(1.0, made)(KEY, (2,), *called).dtype == expected.dtype


@pytest.mark.parametrize("module", [ours, theirs])
def test_float64_without_x64_warns_and_narrows(module):
    with pytest.warns(UserWarning, match="float64"):
        assert module.normal()(KEY, (2,), jnp.float64).dtype == jnp.float32


@pytest.mark.parametrize(
    ("error", "named", "call"),
    [
        (ValueError, "in_axis", lambda m: m.he_normal()(KEY, (3,))),
        (IndexError, "out_axis", lambda m: m.he_normal(0, 2)(KEY, (3, 3))),
        (ValueError, "mode", lambda m: m.variance_scaling(1, "fan", "normal")(KEY, (3, 3))),
        (ValueError, "distribution", lambda m: m.variance_scaling(1, "fan_in", "t")(KEY, (3, 3))),
        (ValueError, "shape", lambda m: m.orthogonal()(KEY, (3,))),
        (IndexError, "column_axis", lambda m: m.orthogonal(1, 2)(KEY, (3, 3))),
        (IndexError, "column_axis", lambda m: m.delta_orthogonal(1, 2)(KEY, (3, 3, 3))),
        (ValueError, "shape", lambda m: m.delta_orthogonal()(KEY, (3, 3))),
        (ValueError, "outputs", lambda m: m.delta_orthogonal()(KEY, (3, 4, 2))),
        (ValueError, "broadcast", lambda m: m.constant(np.ones(2))(KEY, (3,))),
        (TypeError, "shape", lambda m: m.normal()(KEY, (2.5,))),
        (TypeError, "key", lambda m: m.normal()(None, (3,))),
        (TypeError, "key", lambda m: m.normal()(0, (3,))),
        (TypeError, "key", lambda m: m.normal()(jnp.array(0), (3,))),
        (TypeError, "key", lambda m: m.normal()(np.random.default_rng(0), (3,))),
        (TypeError, "out_sharding", lambda m: m.normal()(KEY, (3,), None, "cpu")),
        (ValueError, "set_mesh", lambda m: m.normal()(KEY, (4,), None, jax.P("x"))),
    ],
)
def test_errors_have_the_builtin_type(error, named, call):
    with pytest.raises(error):
        call(theirs)
    with pytest.raises(error, match=named):
        call(ours)


@pytest.mark.parametrize(
    ("named", "call"),
    [
        ("scale must not be negative", lambda: ours.variance_scaling(-1, "fan_in", "normal")),
        ("scale must not be", lambda: ours.variance_scaling(-np.ones(2), "fan_in", "normal")),
        ("stddev must be finite", lambda: ours.normal(np.nan)),
        ("stddev must be a real number", lambda: ours.normal("0.1")),
        ("stddev must be a finite", lambda: ours.normal([np.inf])),
        ("lower must be below upper", lambda: ours.truncated_normal(lower=2, upper=-2)),
        ("layout= needs numbers", lambda: ours.truncated_normal(upper=[1, 2], layout="out")),
        ("each word of layout", lambda: ours.normal(layout="rows columns")),
        ("does not fit", lambda: ours.constant(0.5)(KEY, (2,), int)),
        ("cannot hold", lambda: ours.normal()(KEY, (2,), jnp.int4)),
        ("complex", lambda: ours.normal(1j)(KEY, (2,))),
        ("Call the factory", lambda: ours.bridge(ours.he_normal)),
        ("name must be a string", lambda: ours.key(0, None)),
        ("seed must be", lambda: ours.key(-1, "w")),
    ],
)
def test_bad_arguments_are_named(named, call):
    with pytest.raises((TypeError, ValueError), match=named):
        call()
