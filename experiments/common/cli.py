"""Argument parsing, error reporting and the progress bar, which all commands use."""

import inspect
import logging
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import tyro
from rich import progress
from rich.console import Console

from data_pipelines.io.credentials import redact_credentials
from experiments.common import runtime
from experiments.common.commands import COMMANDS, Command
from mmft_jax.errors import InputError
from mmft_jax.system.signals import Interrupted
from mmft_jax.system.storage import require_local_path

if TYPE_CHECKING:  # `--help` does not import NumPy or OpenCV
    from data_pipelines.io.sensor import Sensor

OptionsT = TypeVar("OptionsT")
ProtocolName = Literal["hot", "gtot", "rgbt234", "lasher", "otb", "got10k", "lasot"]
ThermalTransformOption = Annotated[str, tyro.conf.arg(metavar="auto|none|FILE")]

_INPUT_ERROR_STATUS = 2
_SIGNAL_STATUS_OFFSET = 128
_MAX_TIMEOUT_SECONDS = 86_400
_PARAMETER = re.compile(r"`(?P<name>\w+)(?:=(?P<quote>['\"]?)(?P<value>[^`]*)(?P=quote))?`")
_OPTION_BY_PARAMETER = {"output_directory": "out"}

# Markup is off so that a user's names and paths are printed verbatim.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def run(options_type: type[OptionsT], main: Callable[[OptionsT], object]) -> None:
    """The entry point of `python -m experiments.NAME`. It may restart the process.

    Args:
        options_type: The dataclass whose fields are the command's arguments.
        main: The command's function, which the module `experiments.NAME` defines.
    """
    options = parse_arguments(options_type, sys.argv[1:])
    runtime.restart_with_huge_pages()
    execute_command(COMMANDS[Path(inspect.getfile(main)).stem], main, options)


def parse_arguments(options_type: type[OptionsT], arguments: list[str], prog: str | None = None) -> OptionsT:
    """Parses `arguments` into the dataclass `options_type`, or exits with status 2."""
    sys.excepthook = _print_redacted_traceback
    parse = partial(tyro.cli, options_type, prog=prog, config=(tyro.conf.FlagCreatePairsOff,))
    redacted_arguments = [redact_credentials(argument) for argument in arguments]
    with _exit_on_error(partial(format_message, options=options_type)):
        if redacted_arguments != arguments:  # the parser's errors quote arguments, so it fails on the redacted ones
            parse(args=redacted_arguments)
        return parse(args=arguments)


def execute_command(command: Command, main: Callable[[Any], object], options: Any) -> None:
    """Calls `main(options)`. Invalid input ends the process with one message and exit status 2."""
    format_for_command = partial(format_message, options=options)
    with _exit_on_error(format_for_command):
        if hasattr(options, "out") and not command.supports_remote_output:
            require_local_path(options.out, "--out")
        log_handler = logging.StreamHandler()
        log_handler.setFormatter(_MessageFormatter(format_for_command))
        logging.basicConfig(handlers=[log_handler])
        runtime.prepare_libraries(uses_jax=command.uses_jax)
        main(options)


def format_message(message: str, options: Any) -> str:
    """Redacts credentials in `message`, and rewrites each parameter that is a field of `options` as its flag.

    Library messages name parameters in backticks: `mosaic=4` becomes --mosaic 4, and `protocol` becomes --protocol.

    Args:
        message: An error, a warning or a note.
        options: The running command's dataclass, or an instance of it.
    """
    option_names = {field.name for field in fields(options)}

    def format_flag(match: re.Match[str]) -> str:
        name = _OPTION_BY_PARAMETER.get(match["name"], match["name"])
        if name not in option_names or match["value"] in ("None", "False"):  # no flag sets these values
            return match[0]
        flag = f"--{name.replace('_', '-')}"
        return flag if match["value"] in (None, "True") else f"{flag} {match['value']}"

    return redact_credentials(_PARAMETER.sub(format_flag, message))


class _MessageFormatter(logging.Formatter):
    def __init__(self, format_text: Callable[[str], str]) -> None:
        super().__init__()
        self._format_text = format_text

    def format(self, record: logging.LogRecord) -> str:
        return self._format_text(super().format(record))


@contextmanager
def _exit_on_error(format_text: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(format_text(f"error: {error}"), file=sys.stderr)
        sys.exit(_INPUT_ERROR_STATUS)
    except Interrupted as interruption:
        print(interruption, file=sys.stderr)
        sys.exit(_SIGNAL_STATUS_OFFSET + interruption.signal_number)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(_SIGNAL_STATUS_OFFSET + signal.SIGINT)


def _print_redacted_traceback(_type: object, error: BaseException, _traceback: object) -> None:
    sys.stderr.write(redact_credentials("".join(traceback.format_exception(error))))


def create_progress_bar() -> progress.Progress:
    """Returns a progress bar on stderr. Each task sets the field `note`, which is shown at the end of its line."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=2,
    )


def parse_integers(text: str, option: str) -> tuple[int, ...]:
    """Parses the comma-separated `text`. `option` is its flag, for the error message."""
    try:
        return tuple(int(part) for part in text.replace(":", ",").split(","))
    except ValueError:
        raise InputError(f"{option} must be comma-separated integers, got {text!r}") from None


def check_seed(seed: int) -> None:
    """Raises `InputError` unless `seed` is an unsigned 32-bit integer."""
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {seed}")


def check_timeout(seconds: float) -> None:
    """Raises `InputError` unless `seconds` is positive and at most one day."""
    if not 0 < seconds <= _MAX_TIMEOUT_SECONDS:
        raise InputError(f"--timeout must be above 0 and at most {_MAX_TIMEOUT_SECONDS}, got {seconds}")


@dataclass(frozen=True, kw_only=True)
class SensorOptions:
    mosaic: int | None = None
    """The cell size of single-channel frames that are mosaics, such as 4 or 5; 1 means plain greyscale images.
    It is detected for HOT."""
    mosaic_area: str | None = None
    """The origin of a raw mosaic's cells, as x,y in sensor pixels, or the region that they cover, as x,y,w,h."""
    band_order: str | None = None
    """The stored bands to keep, as zero-based indices in order of increasing wavelength: for example 2,0,1,3."""
    band_axis: Literal["first", "last"] | None = None
    """The band axis of a cube, if it is mistaken for a spatial axis."""

    def build_sensor(self) -> "Sensor":
        """Parses these options, or raises `InputError`."""
        from data_pipelines.io.sensor import Sensor

        if self.mosaic is not None and self.mosaic < 1:
            raise InputError(f"--mosaic must be at least 1, not {self.mosaic}")
        area = parse_integers(self.mosaic_area, "--mosaic-area") if self.mosaic_area else None
        if area and (len(area) not in (2, 4) or min(area) < 0):
            raise InputError(f"--mosaic-area must be x,y or x,y,w,h without negative values, got {self.mosaic_area}")
        order = parse_integers(self.band_order, "--band-order") if self.band_order else None
        return Sensor(mosaic=self.mosaic, band_order=order, mosaic_area=area, band_axis=self.band_axis)
