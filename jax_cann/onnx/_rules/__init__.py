"""One rule for each primitive. Importing a module registers its rules."""

from jax_cann.onnx._rules import (  # noqa: F401
    bits,
    clouds,
    control,
    convolution,
    detection,
    elementwise,
    equinox,
    factorizations,
    indexing,
    library,
    ordering,
    pooling,
    products,
    reductions,
    sampling,
    shapes,
    special,
    spectra,
)
