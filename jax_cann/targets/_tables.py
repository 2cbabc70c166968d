"""The kernels of any CANN operator on one chip: by the public sources, or by an installation."""

import functools
import glob
import json
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from jax_cann.targets._profile import Target

_TABLE_CHIP = "ascend910b"
_SHORT_KINDS = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "c": "complex"}
_LONG_NAMES = {"float": "float32", "double": "float64"}
# Their first input is a shape, an axis, an index or a condition, and the second is the data.
_DATA_IS_SECOND = frozenset(
    {"Concat", "Conv2DTranspose", "Conv3DTranspose", "Fill", "OneHot", "SelectV2", "Split"}
)


class Listing(NamedTuple):
    """An operator's AI Core kernel."""

    dtypes: tuple[str, ...] | None  # None where any may do
    reduce: bool | None  # its flag PrecisionReduce
    source: str

    def takes(self, dtype: str | None) -> bool:
        return self.dtypes is None or dtype is None or dtype in self.dtypes


@functools.cache
def _public() -> dict[str, Any]:
    return json.loads(resources.files(__package__).joinpath("kernels.json").read_bytes())


def _spelled_out(short: str) -> str:
    kind = short.rstrip("0123456789")
    return _SHORT_KINDS.get(kind, kind) + short[len(kind) :]


def _public_listing(operator: str, entry: dict[str, Any], source: str) -> Listing:
    is_open = entry["dtypes"] == "dynamic" or operator in _DATA_IS_SECOND
    dtypes = None if is_open else tuple(map(_spelled_out, entry["dtypes"].split()))
    return Listing(dtypes, entry["reduce"], source)


class Tables:
    """By the public sources, which are a lower bound."""

    is_whole = False

    def __init__(self, chip: Target) -> None:
        self.chip = chip

    def _listings(self, operator: str) -> dict[str, Listing]:
        entry = _public()["operators"].get(operator, {})
        found = {
            chip: _public_listing(operator, each, entry["source"])
            for each in entry.get("ai_core", ())
            for chip in each["chips"]
        }
        if "table_910b" in entry:
            source = "ge's test copy of an installed table"
            found[_TABLE_CHIP] = _public_listing(operator, entry["table_910b"], source)
        return found

    def ai_core(self, operator: str) -> Listing | None:
        return self._listings(operator).get(self.chip.name)

    def has_ai_cpu(self, operator: str) -> bool:
        return "ai_cpu" in _public()["operators"].get(operator, {})

    def may_reduce(self, operator: str) -> bool | None:
        """Where the chip's own flag is not known, the 910b's or another's stands in."""
        others = self._listings(operator)
        listing = self.ai_core(operator) or others.get(
            _TABLE_CHIP, next(iter(others.values()), None)
        )
        return listing.reduce if listing else None


def _read(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not one of CANN's operator tables: {error}") from None


def _installed_listing(operator: str, entry: Any, path: Path) -> Listing:
    try:
        data = entry.get("input1" if operator in _DATA_IS_SECOND else "input0", {})
        names = (name.strip() for name in data.get("dtype", "").split(","))
        dtypes = tuple(dict.fromkeys(_LONG_NAMES.get(name, name) for name in names if name))
        flag = entry.get("precision_reduce", {}).get("flag")
    except AttributeError:
        raise ValueError(f"{path} has an entry for {operator} that is not CANN's") from None
    return Listing(dtypes or None, {"true": True, "false": False}.get(flag), str(path))


class InstalledTables(Tables):
    is_whole = True

    def __init__(self, chip: Target, home: Path) -> None:
        super().__init__(chip)
        root, name = home / "opp/built-in/op_impl", glob.escape(chip.name)
        paths = sorted(root.glob(f"ai_core/tbe/config/{name}/aic-{name}-ops-info*.json"))
        if not paths:
            raise FileNotFoundError(
                f"{home} has no tables for {chip.name} in opp/built-in/op_impl/ai_core/tbe/config:"
                " name the folder that holds opp, and install that chip's operator package"
            )
        # An operator that is in two files has moved out of the legacy one.
        paths.sort(key=lambda path: "legacy" not in path.name)
        self._entries = {op: (entry, path) for path in paths for op, entry in _read(path).items()}
        cpu_tables = (
            root / f"aicpu/{kind}/config/{kind}.json" for kind in ("aicpu_kernel", "tf_kernel")
        )
        self._on_cpu = {op for path in cpu_tables if path.is_file() for op in _read(path)}

    def ai_core(self, operator: str) -> Listing | None:
        entry = self._entries.get(operator)
        return entry and _installed_listing(operator, *entry)

    def has_ai_cpu(self, operator: str) -> bool:
        return operator in self._on_cpu if self._on_cpu else super().has_ai_cpu(operator)
