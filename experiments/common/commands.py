"""The table of commands. The module `experiments.NAME` defines the `Options` and the `main` of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    summary: str
    """One line for `mmft --help`."""
    uses_jax: bool = False
    """Whether the command's own process compiles JAX programs, and so enables the compilation cache."""
    supports_remote_output: bool = False
    """Whether `--out` may be a `gs://` URL."""


COMMANDS = {
    "demo": Command("generate videos, run both training steps, track and score", uses_jax=True),
    "track": Command("track a target through a video, a sequence or a data set", uses_jax=True),
    "annotate": Command("label videos on a page in the browser, with the tracker's help", uses_jax=True),
    "evaluate": Command("score result files, and write tables, plots and a report"),
    "inspect": Command("report how a file or a directory will be read"),
    "pretrain_rgb": Command(
        "step 1: train the band reduction and the fusion on RGB videos", uses_jax=True, supports_remote_output=True
    ),
    "finetune_hsi": Command(
        "step 2: fine-tune them on hyperspectral videos", uses_jax=True, supports_remote_output=True
    ),
    "train_base": Command("train the RGB tracker that is MMFT's base", uses_jax=True, supports_remote_output=True),
    "train_rgbt": Command("train the RGB-thermal tracker", uses_jax=True, supports_remote_output=True),
    "ablate": Command("train, track and score every row of one of the papers' tables", uses_jax=True),
    "trax": Command("serve a tracker to the VOT toolkit", uses_jax=True),
    "benchmark": Command("time tracking, training and data loading against PyTorch"),
    "prepare": Command("pack a training split into TFDS's ArrayRecord files"),
    "generate": Command("write synthetic hyperspectral, RGB or RGB-thermal clips"),
    "export": Command("save a run as one file to share", uses_jax=True, supports_remote_output=True),
    "export_base": Command("save a trained base as one small file", uses_jax=True, supports_remote_output=True),
}
