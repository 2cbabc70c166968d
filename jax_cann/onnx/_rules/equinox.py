"""The primitives with which Equinox steers `vmap` and `grad`. By export, both have happened."""

import jax.numpy as jnp

from jax_cann.onnx._convert import in_jax, rule

rule("nonbatchable", "nontraceable", "nondifferentiable_backward")(lambda graph, x, **_: x)
in_jax("select_if_vmap")(lambda flag, x, y: x)
in_jax("unvmap_all")(lambda x: jnp.all(x))
in_jax("unvmap_any")(lambda x: jnp.any(x))
in_jax("unvmap_max")(lambda x: jnp.max(x))
