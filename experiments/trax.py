"""Serves a tracker to the VOT toolkit, which starts this command. In the workspace's trackers.ini:

[mmft]
protocol = trax
command = /path/to/.venv/bin/mmft trax
"""

import os
import time
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from experiments.common import cli
from experiments.tracking.model_options import ModelOptions
from mmft_jax.errors import InputError

_START_TIME = time.monotonic()  # before the import of JAX, which takes seconds


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Serve a tracker to the VOT toolkit, through the TraX protocol. Paths must be absolute."""

    channels: Literal["color", "ir", "rgbt"] = "color"
    """The image channels to request: colour, thermal, or both."""
    region: Literal["auto", "box", "mask"] = "auto"
    """The type of the reported regions. auto reports masks for a target that starts from a mask, if the model
    segments, and otherwise boxes."""
    timeout: float = 30.0
    """The toolkit's timeout in seconds for each reply, as set in trackers.ini."""


def main(options: Options) -> None:
    """Replies to the toolkit's requests until it quits."""
    cli.check_seed(options.seed)
    cli.check_timeout(options.timeout)
    if find_spec("trax") is None:
        raise InputError("mmft trax needs the package vot-trax: install it with pip install 'mmft-jax[vot]'")
    # The toolkit reads stderr and the protocol from one pipe, where an unfinished line would hide a reply.
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    from experiments.tracking.trax_server import serve_tracker

    serve_tracker(
        options, channels=options.channels, region=options.region, timeout=options.timeout, start_time=_START_TIME
    )


if __name__ == "__main__":
    cli.run(Options, main)
