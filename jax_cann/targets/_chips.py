"""The eight chips, from CANN's sources and manuals. docs/chips.md names their commits."""

import dataclasses
import fnmatch
import functools

from jax_cann._base import checks
from jax_cann.targets._profile import Kernel, Target

F16, F32, BF16 = "float16", "float32", "bfloat16"

_STACK_GROUP_POINTS = Kernel(
    "stack_group_points",
    (F16, F32),
    notes=("int32_indices",),
    precision_reduce=True,
    dynamic_format=True,
)

_DO_MASK = Kernel("dropout_do_mask", (F16, F32, BF16), conditions=("no_noise_shape",), gradient=())
_BALL_QUERY = Kernel("stack_ball_query", (F16, F32), precision_reduce=True)
_INTERPOLATION = Kernel("stack_interpolate_points", (F16, F32), conditions=("three_neighbours",))
_ATTENTION = Kernel("multi_scale_deformable_attn", (F32,), precision_reduce=True)
_ROI_ALIGN = Kernel("roi_align", (F16, F32))

# The A3 is taken to have the A2's dtypes, where its manuals only name an operator.
_ATLAS_A2_AND_A3 = (
    Kernel(
        "grid_sample",
        (F16, F32, BF16),
        conditions=("float64_on_ai_cpu",),
        gradient=("up_to_2048_channels",),
        notes=("transposes_channels_first",),
    ),
    _STACK_GROUP_POINTS,
    Kernel("extract_glimpse_v2", (F32,), conditions=("unpublished_check",)),
    Kernel("ger", (F16, F32)),
    _DO_MASK,
    _ATTENTION,
    _ROI_ALIGN,
    Kernel("deform_conv2d", (F16, F32, BF16), precision_reduce=True),
    _BALL_QUERY,
    _INTERPOLATION,
)

_GRID_SAMPLE_950 = Kernel(
    "grid_sample",
    (F16, F32, BF16),
    conditions=("float64_on_ai_cpu",),
    gradient=("up_to_2048_channels_in_3d",),
    notes=("transposes_unless_bilinear",),
)

_KIRIN = (
    Kernel(
        "grid_sample",
        (F16, F32),
        conditions=("only_2d_bilinear", "large_float32_only"),
        notes=("transposes_channels_first",),
        precision_reduce=True,
        dynamic_format=True,
        inferred="the modes, from the kernels that are built; that the gradient has no kernel",
    ),
    _STACK_GROUP_POINTS,
    _BALL_QUERY,
)

CHIPS = (
    Target(
        "ascend310b",
        "Atlas 200I/500 A2",
        ("Ascend310B1", "Ascend310B2", "Ascend310B3", "Ascend310B4"),
        (
            Kernel(
                "grid_sample",
                (F16,),
                conditions=(
                    "no_bfloat16_bicubic_or_3d",
                    "float64_on_ai_cpu",
                    "bilinear_zeros_or_ai_cpu",
                    "float16_with_32_channels",
                ),
                notes=("transposes_channels_first",),
                inferred="that bfloat16 has no kernel",
            ),
        ),
    ),
    Target(
        "ascend310p",
        "Atlas inference series",
        ("Ascend310P1", "Ascend310P3", "Ascend310P5", "Ascend310P7"),
        (
            Kernel(
                "grid_sample",
                (F32,),
                conditions=(
                    "no_bfloat16_bicubic_or_3d",
                    "float64_on_ai_cpu",
                    "bilinear_zeros_or_ai_cpu",
                    "small_image_or_32_channels",
                ),
                notes=("transposes_channels_first",),
            ),
            dataclasses.replace(_DO_MASK, dtypes=(F16, F32)),
            _ATTENTION,
            _ROI_ALIGN,
            Kernel("nms", (F16, F32), conditions=("up_to_700_boxes",)),
        ),
    ),
    Target(
        "ascend910b",
        "Atlas A2",
        tuple(f"Ascend910{model}" for model in ("B1", "B2", "B2C", "B3", "B4", "B4-1")),
        _ATLAS_A2_AND_A3,
    ),
    Target(
        "ascend910_93",
        "Atlas A3",
        tuple(f"Ascend910_93{model}" for model in (61, 62, 63, 72, 81, 82, 91, 92)),
        _ATLAS_A2_AND_A3,
    ),
    Target(
        "ascend950",
        "Ascend 950",
        ("Ascend950PR_*", "Ascend950DT_*"),
        (
            _GRID_SAMPLE_950,
            # Since ops-cv 817e98b.
            dataclasses.replace(_STACK_GROUP_POINTS, dynamic_format=False),
            Kernel("extract_glimpse_v2", (F32,), conditions=("zero_fill_only",)),
            Kernel("ger", (F16, F32, BF16), precision_reduce=True),
            Kernel(
                "drop_out_v3",
                (F16, F32, BF16),
                conditions=("no_noise_shape_up_to_rank_8",),
                gradient=(),
                precision_reduce=True,
            ),
            dataclasses.replace(_DO_MASK, precision_reduce=True),
            dataclasses.replace(_ATTENTION, dtypes=(F16, F32, BF16)),
            dataclasses.replace(_INTERPOLATION, precision_reduce=True),
        ),
    ),
    Target(
        "mc62",
        "MC62",
        ("MC62CM12AA",),
        (
            dataclasses.replace(
                _GRID_SAMPLE_950,
                gradient=None,
                notes=("transposes_channels_first",),
                inferred="the modes, from the 950's kernel; that the gradient has no kernel",
            ),
        ),
    ),
    Target("kirinx90", "Kirin X90", (), _KIRIN),
    Target("kirin9030", "Kirin 9030", (), _KIRIN),
)

HOST = Target("host", "this machine, with no restrictions")


def names() -> tuple[str, ...]:
    """The eight chips. "host" is a target too, but no chip."""
    return tuple(chip.name for chip in CHIPS)


@functools.cache
def _named(name: str) -> Target:
    word = name.strip().lower()
    spellings = {
        spelling.lower(): target
        for target in (HOST, *CHIPS)
        for spelling in (target.name, *target.aliases)
    }
    for spelling, target in spellings.items():
        if fnmatch.fnmatchcase(word, spelling):
            return target
    nearest = checks.nearest(word, spellings)
    hint = f" Did you mean {spellings[nearest].name!r}?" if nearest else ""
    raise ValueError(f"unknown target {name!r}.{hint} The targets are host, {', '.join(names())}")


def get(name: "str | Target") -> Target:
    """The target with this name or `soc_version`, in any letter case."""
    if isinstance(name, Target):
        return name
    if not isinstance(name, str):
        raise TypeError(f"a target must be a name such as 'ascend910b', or a Target, got {name!r}")
    return _named(name)
