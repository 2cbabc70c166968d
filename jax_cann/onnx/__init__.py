"""Export to ONNX, which Huawei's converters read, and a check of what a chip makes of a model."""

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from jax_cann.targets import Target

if TYPE_CHECKING:
    from onnx import ModelProto

    from jax_cann.onnx._check.report import Report

__all__ = ["check", "export"]


def _require_extra(function: str, *packages: str) -> None:
    wanted = "onnx", "onnxruntime", *packages
    if missing := [name for name in wanted if importlib.util.find_spec(name) is None]:
        raise ModuleNotFoundError(
            f"jax_cann.onnx.{function} needs {', '.join(missing)}: in jax-cann's folder, run pip"
            " install '.[onnx]'",
            name=missing[0],
        )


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
        target: a chip. Each node that would miss its AI Core warns, or raises under a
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
    _require_extra("export", "onnx_ir", "onnxscript", "scipy")
    from jax_cann.onnx import _export

    return _export.export(fn, args, target, opset, dynamic_batch, dialect, verify)


def check(
    model: "ModelProto | str | PathLike[str]",
    target: str | Target,
    *,
    inputs: Mapping[str, Any] | Sequence[Any] | str | PathLike[str] | None = None,
    precision_mode: str = "force_fp16",
    tolerance: float = 0.01,
    keep_dtype: str | PathLike[str] | None = None,
    cann_home: str | PathLike[str] | None = None,
) -> "Report":
    """Says whether ATC will parse any ONNX model, where each node runs, and whether float16 holds.

    It rests on CANN's public sources, and on a simulation in onnxruntime. A file or argument that
    cannot be used raises a ValueError, TypeError or OSError. It needs the extra `onnx`.

    Args:
        model: a `ModelProto`, or the path of a file.
        target: a chip's name or `soc_version`.
        inputs: arrays by name or in order, or the path of an .npz file. None draws seeded ones.
        precision_mode: ATC's default, "allow_mix_precision" or "must_keep_origin_dtype".
        tolerance: the error that an output may have, as a share of its largest value.
        keep_dtype: where to write ATC's `--keep_dtype` file.
        cann_home: an installation of CANN, whose tables settle the routes. None takes
            `ASCEND_HOME_PATH`, if that is set.

    Returns:
        A report that prints on one screen. It has the fields `ok`, `nodes`, `precision`,
        `keep_dtype`, `atc` and `notes`, and `to_json()` gives them all.

    >>> import jax.numpy as jnp, jax_cann
    >>> model = jax_cann.onnx.export(lambda x: jnp.sqrt(x * x), jnp.ones(3))
    >>> report = jax_cann.onnx.check(model, "ascend910b", inputs=[[1.0, 2.0, 300.0]])
    >>> report.ok, [name.rpartition("/")[2] for name in report.keep_dtype]
    (False, ['Mul', 'Sqrt'])
    """
    _require_extra("check", "tqdm")
    from jax_cann.onnx import _check

    return _check.check(model, target, inputs, precision_mode, tolerance, keep_dtype, cann_home)
