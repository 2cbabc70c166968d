"""The tests compare with JAX themselves, and do not lean on the export's own verification."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime

from jax_cann.onnx import export

TOLERANCES = {"float64": 1e-10, "float32": 2e-5, "float16": 4e-3}


def run(model, *arguments):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    arrays = jax.tree.leaves(arguments)
    return session.run(None, {f"input_{i}": np.asarray(a) for i, a in enumerate(arrays)})


def assert_agree(actual, expected, scaled=True):
    """Integers are equal. Floats are close, relative to themselves and, if `scaled`, the array."""
    expected = [np.asarray(leaf) for leaf in jax.tree.leaves(expected)]
    assert [(a.shape, a.dtype) for a in actual] == [(e.shape, e.dtype) for e in expected]
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want, f"output {index}")
            continue
        tolerance, finite = TOLERANCES[want.dtype.name], abs(want[np.isfinite(want)])
        floor = tolerance * finite.mean(dtype=float) if scaled and finite.size else 0
        np.testing.assert_allclose(got, want, tolerance, floor, err_msg=f"output {index}")


def check(function, *arguments, scaled=True, **options):
    """Returns the model. One with a dynamic batch is also run on a larger one."""
    model = export(function, *arguments, **{"verify": False} | options)
    batches = [arguments]
    if options.get("dynamic_batch"):
        first = np.shape(arguments[0])[:1]
        batches.append(
            [
                np.concatenate([a, a[::-1], a[:1]]) if np.shape(a)[:1] == first else a
                for a in arguments
            ]
        )
    for batch in batches:
        assert_agree(run(model, *batch), jax.jit(lambda *a: function(*a))(*batch), scaled)
    return model


def kinds(model):
    return [node.op_type for node in model.graph.node]


def count(model):
    return collections.Counter(kinds(model))


def attributes(node):
    return {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}


def values(rng, shape, dtype="float32"):
    """Halves or small integers: sums and products of them are exact, and ties are common."""
    whole = rng.integers(0 if np.dtype(dtype).kind in "ub" else -6, 7, shape)
    if dtype == "bool":
        return np.asarray(whole > 3)
    return np.asarray(whole / 2 if np.dtype(dtype).kind == "f" else whole).astype(dtype)


def disguised(rng, shape, dtype="float32"):
    """An array, and a function that makes one of `shape` from it by transposing and repeating."""
    kept = [int(axis) for axis in rng.permutation(len(shape)) if rng.random() < 0.85]

    def reveal(x):
        ordered = jnp.transpose(x, np.argsort(kept).tolist())
        return jax.lax.broadcast_in_dim(ordered, tuple(map(int, shape)), sorted(kept))

    return values(rng, [shape[axis] for axis in kept], dtype), reveal
