"""The `atc` command for a model."""

import fnmatch
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from jax_cann import targets
from jax_cann.onnx._atc.nodes import Value
from jax_cann.targets import Target

# The chips whose profile has no complete `soc_version`.
_EXAMPLES = {"ascend950": "Ascend950PR_9599", "kirinx90": "KirinX90", "kirin9030": "Kirin9030"}


def _soc_version(given: str | Target, chip: Target) -> tuple[str, bool]:
    """In CANN's spelling, and whether it is the one that the user named."""
    word = given.strip() if isinstance(given, str) else ""
    for alias in chip.aliases:
        if fnmatch.fnmatchcase(word.lower(), alias.lower()):
            stem = alias.removesuffix("*")
            return stem + word[len(stem) :], True
    return _EXAMPLES.get(chip.name) or next(iter(chip.aliases), chip.name), not chip.aliases


def atc(
    model: Path,
    target: str | Target,
    shapes: Mapping[str, tuple[int, ...]],
    declared: Mapping[str, Value],
    precision_mode: str,
    keep_dtype: Path | None,
) -> tuple[str, list[str]]:
    """The command, and what to know before typing it."""
    chip, notes = targets.get(target), []
    soc, is_exact = _soc_version(target, chip)
    if not is_exact:
        notes.append(f"{soc} is one of several: name your own soc_version as the target.")
    if chip.name.startswith("kirin"):
        notes.append("Kirin's own converter is OMG, of whose parsers we know nothing.")
    if unfit := [
        name for name in declared if name not in shapes or ";" in name or not name.isprintable()
    ]:
        notes.append(f"--input_shape leaves out {unfit}, for want of a shape or a plain name.")
    if any(value.shape not in (None, shapes.get(name)) for name, value in declared.items()):
        notes.append("The dynamic axes are fixed at the sizes in --input_shape.")
    shapes = {name: shape for name, shape in shapes.items() if name not in unfit}
    options = {
        "framework": 5,
        "model": model,
        # ATC takes few other characters here.
        "output": re.sub(r"[^\w.-]", "_", model.stem, flags=re.ASCII),
        "soc_version": soc,
        "input_shape": ";".join(f"{k}:{','.join(map(str, shape))}" for k, shape in shapes.items()),
        "precision_mode": precision_mode,
        "keep_dtype": keep_dtype,
    }
    words = (f"--{name}={shlex.quote(str(value))}" for name, value in options.items() if value)
    return " ".join(["atc", *words]), notes
