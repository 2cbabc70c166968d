"""Whole networks: right, verified, and in the nodes that one would write by hand."""

import re

import jax
import numpy as np
import pytest
from flax import nnx

from examples import set_abstraction
from jax_cann.onnx import export
from tests.export import flax_networks as networks
from tests.export.flax_networks import evaluating
from tests.export.support import assert_agree, count, kinds, run
from tests.support import normal


def images(batch):
    return normal(batch, (batch, 8, 8, 3))


def tokens(batch):
    words = np.random.default_rng(batch).integers(1, 50, (batch, 5), np.int32)
    return words * (np.arange(5) <= 4 - np.arange(batch)[:, None])


# Its inputs, the most transposes, and nodes that it must have.
NETWORKS = {
    "UNet": (images, 2, {"Resize": 1, "ConvTranspose": 1, "Softmax": 1, "LeakyRelu": 1}),
    "MobileNet": (images, 1, {"Conv": 3, "Gemm": 3, "HardSwish": 1, "Clip": 1, "Mul": 1, "Sub": 0}),
    "CausalTransformer": (tokens, 4, {"LayerNormalization": 2, "Softmax": 1, "Erf": 1}),
    "WindowedTransformer": (images, 9, {"LayerNormalization": 2, "Softmax": 1}),
    "IterativeFlow": (images, 12, {"GridSample": 3, "Conv": 5}),
    "Volumetric": (images, 1, {"Conv": 1, "MaxPool": 1, "AveragePool": 1, "Mul": 0, "Add": 0}),
    "Recurrent": (tokens, 4, {"Loop": 0}),
}


@pytest.mark.parametrize("dynamic_batch", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network(name, dynamic_batch):
    inputs, most_transposes, wanted = NETWORKS[name]
    network, example = evaluating(getattr(networks, name)), inputs(2)
    model = export(
        network, jax.ShapeDtypeStruct(example.shape, example.dtype), dynamic_batch=dynamic_batch
    )
    x = inputs(4) if dynamic_batch else example
    assert_agree(run(model, x), nnx.jit(type(network).__call__)(network, x))
    assert {op: count(model)[op] for op in wanted} == wanted
    assert count(model)["Transpose"] <= most_transposes


def test_nodes_are_named_after_their_layer_and_line():
    model = export(evaluating(networks.MobileNet), images(1), verify=False)
    names = [node.name for node in model.graph.node]
    line = networks.MobileNet.unit.__code__.co_firstlineno + 1
    assert f"convolutions.1/flax_networks.py_{line}/Conv" in names
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"([\w.]+/)?flax_networks\.py_\d+/\w+", name) for name in names)
    assert __file__.rpartition("/")[0].encode() not in model.SerializeToString()


@pytest.mark.slow
def test_a_whole_pointnet():
    def build(rngs):
        network = set_abstraction.Network(rngs)
        network.fine.npoint, network.coarse.npoint = 12, 4
        return network

    def clouds(*counts):
        return normal(counts[0], (60, 3)) / 2, np.int32(counts)

    network = evaluating(build)
    model = export(network, *clouds(30, 20, 10))
    assert "Loop" not in kinds(model)
    assert_agree(
        run(model, *clouds(5, 0, 50)), nnx.jit(type(network).__call__)(network, *clouds(5, 0, 50))
    )
