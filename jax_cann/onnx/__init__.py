"""Export to ONNX, which Ascend's ATC and Kirin's OMG converters read."""

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jax_cann.targets import Target

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["export"]


def export(
    fn: Callable[..., Any],
    *args: Any,
    target: str | Target | None = None,
    opset: int = 18,
    dynamic_batch: bool = False,
) -> "ModelProto":
    """Converts a whole function or Flax model with jax2onnx, and checks the result.

    `grid_sample` becomes one GridSample node. Grouping, zero-filled glimpses, `ger` and
    `affine_grid` become standard nodes. What has no ONNX form raises a ValueError that gives the
    way out. Given real arrays, it also runs the model in onnxruntime and warns if that disagrees
    with JAX. It needs the extra `onnx`, and no other thread may use JAX meanwhile.

    Args:
        fn: a function, or a Flax NNX model. The arrays that it holds become the model's weights.
        args: pytrees. Arrays and `jax.ShapeDtypeStruct`s become the inputs `input_0`, `input_1`
            and so on, in order. Flax NNX models among them become weights. The rest is static.
        target: a chip. Each call that would miss its AI Core warns, or raises under
            `use_target(..., strict=True)`. The model is the same. None takes the context's.
        opset: Huawei's converters take 16 to 18, and a higher one warns. A 3-D `grid_sample`
            raises it to 20.
        dynamic_batch: makes the first axis of the first input symbolic, and that of every other
            input where it has the same size.

    Returns:
        An `onnx.ModelProto`, whose outputs `output_0`, ... are the arrays that `fn` returns.

    >>> import jax.numpy as jnp, jax_cann
    >>> x, grid = jnp.ones((1, 3, 8, 8)), jnp.zeros((1, 4, 4, 2))
    >>> [node.op_type for node in jax_cann.onnx.export(jax_cann.grid_sample, x, grid).graph.node]
    ['GridSample']
    """
    if importlib.util.find_spec("jax2onnx") is None:
        raise ModuleNotFoundError(
            "jax_cann.onnx.export needs jax2onnx: in jax-cann's folder, run pip install '.[onnx]'",
            name="jax2onnx",
        )
    try:
        from jax_cann.onnx._convert import convert
    except ImportError as error:
        error.add_note(
            "jax_cann.onnx.export needs a Flax and a jax2onnx that work with this JAX: in "
            "jax-cann's folder, pip install '.[onnx]' picks versions that do"
        )
        raise

    return convert(fn, args, target, opset, dynamic_batch)
