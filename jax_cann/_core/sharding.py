"""Runs an operation shard by shard on explicit and manual mesh axes.

custom_call.py covers automatic axes, where shardings are known only to XLA.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from jax_cann._core.signature import Shape, Signature


def _mesh_axes(entry: Any) -> tuple[Any, ...]:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def _mesh(avals: Sequence[Any]) -> Any:
    return max((aval.sharding.mesh for aval in avals), key=lambda mesh: not mesh.empty)


def local_aval(shape: Shape, dtype: Any, like: Sequence[Any]) -> jax.core.ShapedArray:
    """An array on the mesh of the avals `like`, varying as they do and not explicitly sharded."""
    return jax.core.ShapedArray(
        shape,
        dtype,
        sharding=NamedSharding(_mesh(like), PartitionSpec(*[None] * len(shape))),
        manual_axis_type=like[0].manual_axis_type,
    )


def vary_alike(operands: Sequence[jax.Array]) -> list[jax.Array]:
    """Inside shard_map, this cast is what sums a replicated operand's gradient over the shards."""
    varying = [jax.typeof(operand).manual_axis_type.varying for operand in operands]
    union = frozenset().union(*varying)
    return [
        operand if own == union else lax.pcast(operand, tuple(sorted(union - own)), to="varying")
        for operand, own in zip(operands, varying, strict=True)
    ]


def is_explicitly_sharded(operands: Sequence[jax.Array]) -> bool:
    return any(any(jax.typeof(operand).sharding.spec) for operand in operands)


def _resharded(x: jax.Array, spec: Sequence[Any], mesh: Any) -> jax.Array:
    if tuple(jax.typeof(x).sharding.spec) == tuple(spec):
        return x
    return jax.sharding.reshard(x, NamedSharding(mesh, PartitionSpec(*spec)))


def like(model: jax.Array, x: jax.Array) -> jax.Array:
    """x, sharded on explicit axes as `model` is."""
    own = jax.typeof(model).sharding
    return _resharded(x, own.spec, _mesh([jax.typeof(model), jax.typeof(x)]))


def only_along(x: jax.Array, leading: int) -> jax.Array:
    """Gathers the explicit sharding of all but the `leading` axes, so that those can be merged."""
    own = jax.typeof(x).sharding
    return _resharded(x, [*tuple(own.spec)[:leading], *[None] * (x.ndim - leading)], own.mesh)


def regrouped(x: jax.Array, *sizes: Any) -> jax.Array:
    """Reshapes all but the first axis, which keeps its explicit sharding."""
    x = only_along(x, 1)
    if not is_explicitly_sharded([x]):
        return x.reshape(x.shape[0], *sizes)
    own = jax.typeof(x).sharding
    wanted = NamedSharding(own.mesh, PartitionSpec(own.spec[0]))
    return lax.reshape(x, (x.shape[0], *sizes), out_sharding=wanted)


def reshape_like(model: jax.Array, x: jax.Array) -> jax.Array:
    if not is_explicitly_sharded([model, x]):
        return x.reshape(model.shape)
    mesh = _mesh([jax.typeof(model), jax.typeof(x)])
    return lax.reshape(
        x, model.shape, out_sharding=NamedSharding(mesh, jax.typeof(model).sharding.spec)
    )


def shard_by_shard(
    function: Callable[..., Sequence[jax.Array]],
    signature: Signature,
    summed: Sequence[int],
    operands: Sequence[jax.Array],
) -> Sequence[jax.Array]:
    """Keeps the operands' sharding on batch and splittable axes, and gathers the others."""
    avals = [jax.typeof(operand) for operand in operands]
    batch = signature.batch(operands)

    def labels(letters: str, shape: Shape) -> list[int | str | None]:
        leading = [axis if shape[axis] == size else None for axis, size in enumerate(batch)]
        return [*leading, *(name if name in signature.splittable else None for name in letters)]

    operand_labels = [
        labels(*pair) for pair in zip(signature.operands, (a.shape for a in avals), strict=True)
    ]
    placed: dict[int | str | None, tuple[Any, ...]] = {}
    for aval, names in zip(avals, operand_labels, strict=True):
        for name, entry in zip(names, aval.sharding.spec, strict=True):
            taken = {axis for axes in placed.values() for axis in axes}
            if name is not None and entry and taken.isdisjoint(_mesh_axes(entry)):
                placed.setdefault(name, _mesh_axes(entry))

    def spec(names: Sequence[int | str | None]) -> PartitionSpec:
        return PartitionSpec(*(placed.get(name) for name in names))

    kept = [None if axis in summed else axis for axis in range(len(batch))]
    result_labels = [[*kept, *letters] for letters in signature.results]
    summed_over = tuple(
        axis for name, axes in placed.items() if name not in result_labels[0] for axis in axes
    )

    def on_one_shard(*shards: jax.Array) -> Sequence[jax.Array]:
        results = tuple(function(*shards))
        return lax.psum(results, summed_over) if summed_over else results

    mesh = _mesh(avals)
    in_specs = tuple(spec(names) for names in operand_labels)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.shard_map(
            on_one_shard,
            in_specs=in_specs,
            out_specs=tuple(spec(names) for names in result_labels),
            axis_names=frozenset(mesh.explicit_axes),
        )(*jax.sharding.reshard(tuple(operands), in_specs))
