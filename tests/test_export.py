"""The XLA programs for devices that the tests lack."""

import re

import jax
import numpy as np
import pytest
import tensorflow as tf

import initium
from routes import assert_same_bits

ELEMENTWISE = {
    "uniform": initium.uniform(low=-0.0258, high=0.0484),
    "normal": initium.he_normal(),
    "truncated": initium.truncated_normal(std=0.02),
    "sparse": initium.sparse(sparsity=0.5),
    "identity": initium.identity(),
}
SHAPE, OPTIONS = (48, 80), {"layout": "out in", "name": "w"}
LEAVES_THE_DEVICE = r"custom[_-]call|callback|infeed|outfeed|\bsend\b|\brecv\b"


def exported(init, dtype, platforms):
    def draw(key):
        return initium.sample(init, SHAPE, **OPTIONS, seed=key, backend="jax", dtype=dtype)

    return jax.export.export(jax.jit(draw), platforms=platforms)(jax.random.key(1))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("init", ELEMENTWISE.values(), ids=ELEMENTWISE)
def test_jax_exports_elementwise_programs_of_32_bits(init, dtype):
    for platform in ("cuda", "tpu"):
        text = exported(init, dtype, [platform]).mlir_module()
        operations = set(re.findall(r"\b(?:stablehlo|chlo)\.\w+", text))
        assert "stablehlo.iota" in operations
        assert not re.search(rf"{LEAVES_THE_DEVICE}|while|gather|sort|dot", " ".join(operations))
        assert not re.search(r"x(f64|u?i64)>", text)


def test_one_export_serves_every_platform():
    init, key = ELEMENTWISE["normal"], jax.random.key(9)
    actual = exported(init, "bfloat16", ["cuda", "tpu", "cpu"]).call(key)
    expected = initium.sample(init, SHAPE, **OPTIONS, seed=key, dtype="bfloat16")
    assert_same_bits(np.asarray(actual), expected)


def test_orthogonal_exports_for_cuda_with_no_product_that_tf32_could_touch():
    text = exported(initium.orthogonal(), "float32", ["cuda"]).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*-> tensor<\S*?x?(f\d+)>", text)
    assert set(products) == {"f64"}
    assert not re.search(LEAVES_THE_DEVICE, " ".join(re.findall(r"stablehlo\.\w+", text)))


@pytest.mark.parametrize("init", ELEMENTWISE.values(), ids=ELEMENTWISE)
def test_tensorflow_makes_one_xla_call_on_the_device_in_scope(init):
    with tf.Graph().as_default() as graph, tf.device("/GPU:1"):
        initium.sample(init, SHAPE, **OPTIONS, seed=0, backend="tensorflow")
    (call,) = [op for op in graph.get_operations() if op.type.endswith("PartitionedCall")]
    assert call.get_attr("_XlaMustCompile")
    assert {op.device for op in graph.get_operations()} == {"/device:GPU:1"}
