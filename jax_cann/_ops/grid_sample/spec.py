"""The static arguments of a grid_sample call."""

import dataclasses

from jax_cann._core.signature import Shape


@dataclasses.dataclass(frozen=True)
class Spec:
    sizes: Shape  # ([D,] H, W)
    interpolation_mode: str
    padding_mode: str
    align_corners: bool
    channel_last: bool
    output_channel_last: bool
    normalized: bool  # else the grid is in pixels
    # Whether `vmap` over a one-channel x makes its axis the channels.
    folds_vmap: bool = False


# For the operators that build on bilinear sampling with zeros padding. It lacks their sizes.
BILINEAR_IN_PIXELS = Spec((), "bilinear", "zeros", False, False, False, normalized=False)
