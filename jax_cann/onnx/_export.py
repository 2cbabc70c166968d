"""The stages of an export: trace, convert, tidy, verify, and vet for ATC."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

import jax_cann
from jax_cann import targets
from jax_cann._base import checks, messages
from jax_cann._core import context
from jax_cann.onnx import _rules  # noqa: F401
from jax_cann.onnx._atc import sampling
from jax_cann.onnx._atc.quirks import LAST_OPSET
from jax_cann.onnx._atc.vetting import vet
from jax_cann.onnx._convert import Graph, check_dtype
from jax_cann.onnx._graph.builder import OPSET
from jax_cann.onnx._tidy import finish, tidy
from jax_cann.onnx._tracing.origin import Origin, Refusal, origin_of
from jax_cann.onnx._tracing.program import Program
from jax_cann.onnx._tracing.retrace import with_plain_dtypes
from jax_cann.onnx._verify import Verifier
from jax_cann.onnx._verify.samples import Sampler, limits_of
from jax_cann.onnx._verify.steps import Steps

_FIRST_OPSET = 16
_DIALECTS = ("onnx", "atc")


def _checked_opset(value: Any, dialect: str) -> int:
    opset = checks.count("opset", value)
    last = LAST_OPSET if dialect == "atc" else onnx.defs.onnx_opset_version()
    if not _FIRST_OPSET <= opset <= last:
        why = ", the last that ATC reads" if dialect == "atc" else ""
        raise ValueError(
            f"opset must be from {_FIRST_OPSET}, the first with GridSample, to {last}{why},"
            f" got {opset}"
        )
    return opset


def _check_ends(jaxpr: Any, origin: Origin) -> None:
    """The dtypes of the model's inputs and outputs."""
    for atom in (*jaxpr.invars, *jaxpr.outvars):
        try:
            check_dtype(atom.aval.dtype)
        except Refusal as refusal:
            touching = (e for e in jaxpr.eqns if any(a is atom for a in (*e.invars, *e.outvars)))
            if equation := next(touching, None):
                raise refusal.at(equation, origin_of(equation, origin)) from None
            raise ValueError(str(refusal)) from None


def _converted(traced: Any, graph: Graph, name: str) -> ir.Model:
    inputs = [graph.new_input(aval.shape, aval.dtype) for aval in traced.in_avals]
    with np.errstate(all="ignore"):  # constants overflow silently, as in JAX
        outputs = graph.as_outputs(graph.call(traced, inputs))
    whole = ir.Graph(
        graph.inputs,
        outputs,
        nodes=graph.nodes,
        initializers=list(graph.initializers.values()),
        opset_imports={"": OPSET},
        name=name,
    )
    return ir.Model(
        whole, ir_version=8, producer_name="jax-cann", producer_version=jax_cann.__version__
    )


def export(
    fn: Callable[..., Any],
    args: Sequence[Any],
    target: str | targets.Target | None,
    opset: Any,
    dynamic_batch: Any,
    dialect: Any,
    verify: Any,
) -> onnx.ModelProto:
    dialect = checks.option("dialect", dialect, _DIALECTS)
    opset = _checked_opset(opset, dialect)
    dynamic_batch = checks.flag("dynamic_batch", dynamic_batch)
    verify = checks.flag("verify", verify)
    program, origin = Program(fn, args), Origin(messages.call_site())
    # As under `explain`, calls keep their dtypes: the converters set the precision themselves.
    with context.changed(target=None if target is None else targets.get(target), explaining=True):
        traced = program.trace(dynamic_batch, origin)
        _check_ends(traced.jaxpr, origin)
        traced = with_plain_dtypes(traced, origin)
        graph = Graph(opset, origin, program.weight_names)
        model = _converted(traced, graph, program.name)
        limits = list(map(limits_of, graph.inputs))

        tidy(model, opset)
        finish.check_size(model.graph)
        steps = Steps(traced, graph.results, model.graph, origin)
        finish.name_everything(model.graph)

        standard = max(opset, sampling.OPSET_FOR_3D) if sampling.has_3d(model.graph) else opset
        proto = finish.serialized(model, standard)
        onnx.checker.check_model(proto, full_check=True)
        if verify:
            batch = program.examples[0].shape[0] if dynamic_batch else 1
            batches = [batch, batch + 1] if dynamic_batch else [batch]
            sampler = Sampler(program.examples, traced.in_avals, limits)
            given = program, traced, sampler, steps, origin, batches, graph.has_open_loop
            Verifier(*given).verify(proto)

        if dialect == "atc" and sampling.samplers(model.graph):
            sampling.use_own_nodes(model)
            proto = finish.serialized(model, opset)
        vet(proto, model.graph, origin.site)
    return proto
