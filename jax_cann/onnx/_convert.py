"""Traces a function once to vet it, and again inside jax2onnx."""

from collections.abc import Callable, Sequence
from typing import Any

import flax
import jax
import jax2onnx
import numpy as np
import onnx
from flax import nnx
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters import partial_eval

from jax_cann import targets
from jax_cann._analysis.arguments import arrays_in, on_a_copy, split_arrays
from jax_cann._core import checks, context, messages
from jax_cann.onnx import _nodes, _repairs, _trial, _vetting

_FIRST_OPSET, _LAST_OPSET_OF_THE_CHIPS, _OPSET_FOR_3D = 16, 18, 20

_nodes.register()
_repairs.use_public_jax_names()


def _of_inputs(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[Callable[..., Any], list[Any]]:
    """A function of the model's inputs alone, and those."""
    rebuild, inputs = split_arrays(args, is_leaf=lambda leaf: isinstance(leaf, nnx.Module))

    def function(*values: jax.Array) -> list[jax.Array]:
        of_arrays, arrays = on_a_copy(fn, rebuild(values))
        return arrays_in(of_arrays(*arrays))

    return function, inputs


def _live_part(function: Callable[..., Any], inputs: Sequence[Any]) -> ClosedJaxpr:
    """Without what no output needs, such as the keys that a model draws even for evaluation."""
    traced = jax.make_jaxpr(function)(*inputs)
    outputs = [True] * len(traced.out_avals)
    jaxpr, is_used, _ = partial_eval.dce_jaxpr_consts(
        traced.jaxpr, outputs, [False] * len(traced.consts) + [True] * len(inputs)
    )
    return ClosedJaxpr(jaxpr, [c for c, used in zip(traced.consts, is_used, strict=True) if used])


def _specs(inputs: Sequence[Any], dynamic_batch: bool) -> list[jax.ShapeDtypeStruct]:
    shapes = [tuple(array.shape) for array in inputs]
    if dynamic_batch:
        if not shapes or not shapes[0]:
            raise ValueError("dynamic_batch needs a first array in args that has a batch axis")
        batch = jax.export.symbolic_shape("batch")
        shapes = [(*batch, *s[1:]) if s[:1] == shapes[0][:1] else s for s in shapes]
    dtypes = [jax.dtypes.canonicalize_dtype(x.dtype, allow_extended_dtype=True) for x in inputs]
    return list(map(jax.ShapeDtypeStruct, shapes, dtypes))


def _checked_opset(value: Any) -> int:
    opset, last = checks.count("opset", value), onnx.defs.onnx_opset_version()
    if not _FIRST_OPSET <= opset <= last:
        raise ValueError(
            f"opset must be from {_FIRST_OPSET}, the first with GridSample, to {last}, got {opset}"
        )
    return opset


def _settled_opset(asked: int, has_3d: bool) -> int:
    opset = max(asked, _OPSET_FOR_3D) if has_3d else asked
    if opset > _LAST_OPSET_OF_THE_CHIPS:
        cause = f"a 3-D grid_sample needs opset {_OPSET_FOR_3D}, so " if has_3d else ""
        message = (
            f"{cause}the model has opset {opset}. Huawei's converters take {_FIRST_OPSET} to"
            f" {_LAST_OPSET_OF_THE_CHIPS}, and may refuse it."
        )
        messages.warn_at(messages.call_site(), message, UserWarning)
    return opset


def convert(
    fn: Callable[..., Any],
    args: Sequence[Any],
    target: str | targets.Target | None,
    opset: Any,
    dynamic_batch: Any,
) -> onnx.ModelProto:
    opset = _checked_opset(opset)
    function, inputs = _of_inputs(fn, args)
    dynamic_batch = checks.flag("dynamic_batch", dynamic_batch)
    # As under `explain`, calls keep their dtypes: the converters set the precision themselves.
    with context.changed(target=None if target is None else targets.get(target), explaining=True):
        try:
            live = _live_part(function, _specs(inputs, dynamic_batch))
        except flax.errors.TraceContextError as error:
            raise ValueError(
                "fn changes the state of a Flax model in its closure, as drawing a key does: pass"
                " the model as fn or in args, so that a copy of it is traced"
            ) from error
        _vetting.vet(live)
        opset = _settled_opset(opset, _vetting.samples_in_3d(live))
        is_double = any(aval.dtype == np.float64 for aval in (*live.in_avals, *live.out_avals))
        # jax2onnx would otherwise switch x64 for the whole process, and may not switch it back.
        with context.changed(exporting=True), jax.enable_x64(is_double):
            draft = jax2onnx.to_onnx(
                lambda *values: jaxpr_as_fun(_live_part(function, values))(*values),
                _specs(inputs, dynamic_batch),
                model_name=getattr(fn, "__name__", type(fn).__name__),
                opset=opset,
                enable_double_precision=is_double,
                return_mode="ir",
            )
    model = _repairs.finished(draft, live.out_avals)
    onnx.checker.check_model(model, full_check=True)
    has_values = not any(isinstance(array, jax.ShapeDtypeStruct) for array in inputs)
    if has_values and (complaint := _trial.complaint(model, function, inputs)):
        messages.warn_at(messages.call_site(), complaint, UserWarning)
    return model
