"""The `mmft` command. Each subcommand imports its heavy libraries only after its arguments are parsed."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

import tyro

from data_pipelines.io.credentials import redact_credentials
from experiments.common.commands import COMMANDS


def main() -> None:
    """Runs the command that `sys.argv` specifies, in the calling process."""
    _parse_command_line()()


def run_script() -> None:
    """The entry point of `mmft` and of `python -m experiments`. Unlike `main`, it may restart the process."""
    execute = _parse_command_line()
    from experiments.common.runtime import restart_with_huge_pages

    restart_with_huge_pages()
    execute()


def _parse_command_line() -> Callable[[], None]:
    """Returns a function that executes the command. The name is parsed first, to import only its own module."""
    name = tyro.extras.subcommand_cli_from_dict(
        {name: _create_subcommand(name) for name in COMMANDS},
        prog="mmft",
        description="mmft COMMAND --help lists the options of a command.",
        args=[redact_credentials(argument) for argument in sys.argv[1:2]],
        use_underscores=True,
    )
    from experiments.common import cli

    module = import_module(f"experiments.{name}")
    options = cli.parse_arguments(module.Options, sys.argv[2:], prog=f"mmft {name}")
    return partial(cli.execute_command, COMMANDS[name], module.main, options)


def _create_subcommand(name: str) -> Callable[[], str]:
    def get_name() -> str:
        return name

    get_name.__doc__ = COMMANDS[name].summary
    return get_name


if __name__ == "__main__":
    run_script()
