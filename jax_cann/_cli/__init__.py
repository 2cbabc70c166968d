"""The `jax-cann` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from jax_cann import __version__
from jax_cann._cli import demo, info, targets
from jax_cann._core.select import check_environment


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="jax-cann", description="CANN's operators for JAX.")
    parser.add_argument("--version", action="version", version=f"jax-cann {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in (("demo", demo), ("info", info), ("targets", targets)):
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run, fail=command.error)
        module.add_arguments(command)
    options = parser.parse_args(arguments)
    try:
        check_environment()
    except ValueError as error:
        sys.exit(f"jax-cann: {error}")
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Or Python complains as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
