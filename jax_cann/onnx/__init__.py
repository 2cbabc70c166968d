"""Export to ONNX, which Ascend's ATC and Kirin's OMG converters read."""

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jax_cann.targets import Target

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["export"]

_EXTRA = ("onnx", "onnx_ir", "onnxscript", "onnxruntime", "scipy")


def export(
    fn: Callable[..., Any],
    *args: Any,
    target: str | Target | None = None,
    opset: int = 18,
    dynamic_batch: bool = False,
    dialect: str = "onnx",
    verify: bool = True,
) -> "ModelProto":
    """Converts a whole function or model to ONNX, and verifies the result against JAX.

    What cannot be converted, a model in training mode and a result that differs from JAX's each
    raise a ValueError that gives the line and the way out. A node that ATC would not take warns,
    or raises under `use_target(..., strict=True)`. It needs the extra `onnx`.

    Args:
        fn: a function, or a model that can be called. The arrays that it holds become weights.
        args: pytrees. Arrays and `jax.ShapeDtypeStruct`s become the inputs `input_0`, `input_1`
            and so on, in order. Flax NNX models among them become weights. The rest is static.
        target: a chip. Each sampling node that would miss its AI Core warns, or raises under a
            strict context. The model is the same. None takes the context's.
        opset: ATC takes 16 to 18, and a higher one warns.
        dynamic_batch: makes the first axis of the first input symbolic, and that of every other
            input where it has the same size.
        dialect: "onnx" runs anywhere, and a 3-D `grid_sample` raises its opset to 20. "atc"
            writes ATC's own GridSampleV2 and GridSample3D nodes, which only ATC reads.
        verify: whether to run the model in onnxruntime, on `args` and on random inputs. Turn it
            off only for a model that is too large to run twice.

    Returns:
        An `onnx.ModelProto`, whose outputs `output_0`, ... are the arrays that `fn` returns.

    >>> import jax.numpy as jnp, jax_cann
    >>> x, grid = jnp.ones((1, 3, 8, 8)), jnp.zeros((1, 4, 4, 2))
    >>> [node.op_type for node in jax_cann.onnx.export(jax_cann.grid_sample, x, grid).graph.node]
    ['GridSample']
    """
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"jax_cann.onnx.export needs {', '.join(missing)}: in jax-cann's folder, run pip"
            " install '.[onnx]'",
            name=missing[0],
        )
    from jax_cann.onnx import _export

    return _export.export(fn, args, target, opset, dynamic_batch, dialect, verify)
