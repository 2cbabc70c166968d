"""The `jax-cann` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from jax_cann import __version__
from jax_cann._base.table import printable
from jax_cann._cli import check, demo, info, targets
from jax_cann._core.select import check_environment

_COMMANDS = {"check": check, "demo": demo, "info": info, "targets": targets}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """In one line, without the usage."""
        self.exit(2, f"{self.prog}: {printable(message)}\n")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _Parser(prog="jax-cann", description="CANN's operators for JAX.")
    parser.add_argument("--version", action="version", version=f"jax-cann {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run, fail=command.error, status=0)
        module.add_arguments(command)
    options = parser.parse_args(arguments)
    try:
        check_environment()
    except ValueError as error:
        parser.error(str(error))
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Or Python complains as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if options.status:
        sys.exit(options.status)
