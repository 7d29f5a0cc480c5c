"""Labels videos on a local page in the browser, with the tracker's help.

mmft annotate video.mp4 --out labels
mmft annotate visible.mp4 --thermal thermal.mp4 --out labels
mmft annotate cubes/ --model runs/step-2 --out labels
"""

import secrets
import shlex
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import tyro

from experiments.common import cli
from experiments.tracking.model_options import ModelOptions

_TOKEN_BYTE_COUNT = 16


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions, cli.SensorOptions):
    """Serve a page on which you draw, track and correct boxes. Each edit is saved in OUT, which is a data set."""

    input: tyro.conf.Positional[str]
    """A video file, a directory of frames, or a directory of such sequences."""
    out: Path
    """The data set, which receives a directory for each labelled video. Existing labels are reopened."""
    thermal: str | None = None
    """The corresponding thermal input, as for track."""
    thermal_transform: Annotated[str | None, tyro.conf.arg(metavar="auto|none|FILE")] = None
    """The registration of the thermal frames, as for track. By default the one stored with the labels, or else auto."""
    port: int | None = None
    """The port on 127.0.0.1. By default 8750, or a free one if that is in use. 0 selects a free one."""


def main(options: Options) -> None:
    """Prints the page's address, and serves it until SIGINT or SIGTERM."""
    from data_pipelines.datasets.thermal_registration import parse_thermal_transform
    from data_pipelines.io.live_capture import DEFAULT_TIMEOUT_SECONDS
    from experiments.annotation.app import create_app
    from experiments.annotation.server import HOST, create_server, open_socket
    from experiments.annotation.videos import select_videos
    from experiments.annotation.workspace import Workspace
    from experiments.tracking.inputs import find_input_sequences

    cli.check_seed(options.seed)
    sequences = find_input_sequences(
        options.input,
        options.build_sensor(),
        thermal=options.thermal,
        model=options.model,
        timeout=DEFAULT_TIMEOUT_SECONDS,
    )
    videos = select_videos(sequences)
    thermal_transform = (
        parse_thermal_transform(options.thermal_transform, videos) if options.thermal_transform else None
    )
    with (
        open_socket(options.port) as listener,
        closing(Workspace(videos, options.out, options, thermal_transform)) as workspace,
        suppress(KeyboardInterrupt),  # Ctrl-C is the normal end
    ):
        token = secrets.token_hex(_TOKEN_BYTE_COUNT)
        server = create_server(create_app(workspace, token, partial(cli.format_message, options=options)))
        port = listener.getsockname()[1]
        cli.console.print(f"Open http://{HOST}:{port}/{token}/")
        cli.console.print(f"From another machine, first run: ssh -N -L {port}:{HOST}:{port} USER@THIS_MACHINE")
        cli.console.print(f"Each edit is saved in {options.out}. Ctrl-C stops the server.")
        server.run(sockets=[listener])
    directory = shlex.quote(str(options.out))
    cli.console.print(f"To train on the labels: mmft finetune_hsi --data {directory} --out runs/mine")


if __name__ == "__main__":
    cli.run(Options, main)
