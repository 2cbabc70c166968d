"""What a chip profile is made of."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

import jax.numpy as jnp

from jax_cann._base import checks
from jax_cann.targets._rules import CONDITIONS, NOTES

# For these a profile is whole: where it has no kernel, the operator's definition registers none.
DEFINED = (
    "grid_sample",
    "stack_group_points",
    "extract_glimpse_v2",
    "ger",
    "drop_out_v3",
    "dropout_do_mask",
)
# For the others it is a lower bound, and what it leaves out is unknown.
OPERATORS = (
    *DEFINED,
    "multi_scale_deformable_attn",
    "roi_align",
    "nms",
    "deform_conv2d",
    "stack_ball_query",
    "stack_interpolate_points",
    "stack_knn",
    "stack_furthest_point_sample",
)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    is_many = isinstance(values, Iterable) and not isinstance(values, str | type)
    return tuple(values) if is_many else (values,)


def _known(name: str, values: Any, options: Collection[str]) -> tuple[str, ...]:
    return tuple(checks.option(name, value, options) for value in _as_tuple(values))


@dataclasses.dataclass(frozen=True)
class Kernel:
    """What one operator's definition registers for a chip. `jax-cann targets NAME` spells out the
    rules that `conditions`, `gradient` and `notes` name."""

    op: str
    # Those with an AI Core kernel.
    dtypes: tuple[str, ...] = ()
    # Tried in order before `dtypes`. The first that applies sets the route.
    conditions: tuple[str, ...] = ()
    # The gradient's further conditions, or None where no kernel is known.
    gradient: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    precision_reduce: bool = False
    format: str = "ND"
    dynamic_shape: bool = True
    dynamic_rank: bool = True
    dynamic_format: bool = False
    # What above is our inference, and not stated by CANN.
    inferred: str = ""

    def __post_init__(self) -> None:
        # Lists become tuples, so that a profile can be hashed however it was typed.
        dtypes = [d if isinstance(d, str) else jnp.dtype(d).name for d in _as_tuple(self.dtypes)]
        checked = {
            "op": checks.option("op", self.op, OPERATORS),
            "dtypes": _known("each of dtypes", dtypes, [dtype.name for dtype in checks.FLOATS]),
            "conditions": _known("each of conditions", self.conditions, CONDITIONS),
            "gradient": None
            if self.gradient is None
            else _known("each of gradient", self.gradient, CONDITIONS),
            "notes": _known("each of notes", self.notes, NOTES),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclasses.dataclass(frozen=True)
class Target:
    """A chip. Derive your own with `dataclasses.replace` and `with_kernel`:

    >>> import dataclasses
    >>> from jax_cann import targets
    >>> mine = dataclasses.replace(targets.get("kirin9030"), name="my_soc")
    >>> mine.with_kernel("ger", dtypes=["float16"]).kernel("ger").dtypes
    ('float16',)
    """

    name: str
    product: str = ""
    # CANN's `soc_version` names. A * stands for any text.
    aliases: tuple[str, ...] = ()
    kernels: tuple[Kernel, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "aliases", _as_tuple(self.aliases))
        object.__setattr__(self, "kernels", _as_tuple(self.kernels))
        for kernel in self.kernels:
            if not isinstance(kernel, Kernel):
                raise TypeError(f"kernels must hold targets.Kernel objects, got {kernel!r}")

    def kernel(self, op: str) -> Kernel:
        """The entry for `op`. It has no dtypes where no kernel is known."""
        op = checks.option("op", op, OPERATORS)
        return next((kernel for kernel in self.kernels if kernel.op == op), None) or Kernel(op)

    def with_kernel(self, op: str, **changes: Any) -> "Target":
        """A copy in which these fields of the entry for `op` are changed."""
        changed = dataclasses.replace(self.kernel(op), **changes)
        others = (kernel for kernel in self.kernels if kernel.op != changed.op)
        return dataclasses.replace(self, kernels=(*others, changed))
