"""Times this build's CPU kernels against another build's, in turns within one process."""

import argparse
import contextlib
import dataclasses
import functools
import importlib.util
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax

from benchmarks import case, report, rows, timing
from benchmarks.case import Case, Contender
from jax_cann._base.table import format_table
from jax_cann._core import library
from jax_cann._core.implementations import CustomCall
from jax_cann._core.operation import Operation

_PREFIX = "other_"


class _OtherCall(CustomCall):
    def name_for(self, spec: Any) -> str:
        return _PREFIX + super().name_for(spec)


def _register(path: Path) -> None:
    """The custom calls are a stored format, so today's Python can drive any build's kernels."""
    spec: Any = importlib.util.spec_from_file_location("other._native", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.use_instruction_set(library.extension.active_instruction_set())
    for name, handler in module.handlers().items():
        jax.ffi.register_ffi_target(_PREFIX + name, handler, platform="cpu")


@contextlib.contextmanager
def _lowering_to_other() -> Iterator[None]:
    tables = [o.implementations for o in Operation.by_primitive.values() if o.implementations]
    own = [table["cpu"] for table in tables]
    for table in tables:
        calls = [call for call in table["cpu"] if isinstance(call, CustomCall)]
        table["cpu"] = [_OtherCall(**dataclasses.asdict(call)) for call in calls]
    try:
        yield
    finally:
        for table, listed in zip(tables, own, strict=True):
            table["cpu"] = listed


def _compiled(function: Callable[..., Any], arguments: Sequence[Any]) -> Contender:
    # The caches hold lowerings, and do not know of the switch.
    jax.clear_caches()
    program = jax.jit(function).lower(*arguments).compile()
    return Contender(lambda: jax.block_until_ready(jax.tree.leaves(program(*arguments))))


def _cases(operator: str, row: dict[str, Any]) -> Iterator[Case]:
    work = rows.OPERATORS[operator](row)
    forward = functools.partial(work.function, lowering="native")
    y = jax.eval_shape(forward, *work.arguments)
    dy, *arguments = jax.device_put((case.normal(2, y.shape, y.dtype), *work.arguments))
    calls: dict[str, Any] = {"forward": (forward, arguments)}
    if work.moving:
        calls["backward"] = case.with_gradients(forward, work.moving), [dy, *arguments]
    for direction, call in calls.items():
        with _lowering_to_other():
            other = _compiled(*call)
        contenders = {"this": _compiled(*call), "other": other}
        yield Case(operator, row["name"], direction, contenders, case.tolerance_for(y.dtype))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.builds", description=__doc__)
    parser.add_argument("other", type=Path, help="its _native*.so, or a folder that holds one")
    rows.add_arguments(parser)
    options = parser.parse_intermixed_args(arguments)
    found = [options.other] if options.other.is_file() else list(options.other.rglob("_native*.so"))
    if len(found) != 1:
        parser.error(f"{options.other} must hold one _native*.so, and holds {len(found)}")
    jax.config.update("jax_platforms", "cpu")
    _register(found[0])

    gains: dict[str, dict[str, dict[str, float]]] = {}
    for operator, row in rows.chosen(parser, options):
        for each in _cases(operator, row):
            timing.check_agreement(each)
            this, other = (contender.run for contender in each.contenders.values())
            own = gains.setdefault(operator, {}).setdefault(each.direction, {})
            own[each.name] = timing.speed_up(this, other, options.rounds)

    print(f"{report.machine()['cpu']}: this build's speed over the other's")
    for operator, by_direction in gains.items():
        columns = by_direction.values()
        body = [[name, *(f"{c[name]:.2f}x" for c in columns)] for name in by_direction["forward"]]
        means = (f"{statistics.geometric_mean(column.values()):.3f}x" for column in columns)
        print(f"\n{format_table([operator, *by_direction], [*body, ['geometric mean', *means]])}")


if __name__ == "__main__":
    main()
