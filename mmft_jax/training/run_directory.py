"""A run directory, local or at a `gs://` URL: its config, its frozen base, its checkpoints and its logs."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock

from mmft_jax.errors import InputError
from mmft_jax.system.atomic_write import write_bytes
from mmft_jax.system.storage import is_url, list_directory, parse_path, path_exists, wrap_storage_errors
from mmft_jax.training.mirror import CHECKPOINTS, Mirror, list_checkpoints
from mmft_jax.training.run_config import RunConfig, decode_config, describe_differences, encode_config
from mmft_jax.types import Params
from mmft_jax.weights.serialisation import load_weights

CONFIG_FILE = "config.json"
METRICS_FILE = "metrics.jsonl"
BASE_FILE = "base.safetensors"
"""A copy of the frozen base, so that the run needs no other file."""


class Run:
    """The run at `path`, a local directory or a `gs://` URL. The constructor accesses neither."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = parse_path(path)

    @property
    def config_file(self) -> Path:
        return self.path / CONFIG_FILE

    @property
    def has_checkpoint_directory(self) -> bool:
        """Distinguishes a run from a Hugging Face model's directory, which also has a `config.json`."""
        return path_exists(self.path / CHECKPOINTS)

    @property
    def has_checkpoint(self) -> bool:
        return bool(list_checkpoints(self.path))

    def has_step(self, step: int) -> bool:
        """Returns whether the run has a complete checkpoint of `step`."""
        return any(checkpoint.name == str(step) for checkpoint in list_checkpoints(self.path))

    def read_metrics(self) -> list[dict[str, float]]:
        """Reads the rows of `metrics.jsonl`, or raises `InputError`."""
        with wrap_storage_errors(f"read {self.path / METRICS_FILE}"):
            return [json.loads(line) for line in (self.path / METRICS_FILE).read_text().splitlines()]

    def read_config(self) -> RunConfig:
        """Reads `config.json`. A custom fusion that it names is not imported.

        Raises:
            InputError: if the file is missing or invalid.
        """
        if not path_exists(self.config_file):
            raise InputError(f"{self.path} is not a run directory: it has no config.json")
        with wrap_storage_errors(f"read {self.config_file}"):
            data = self.config_file.read_bytes()
        return decode_config(data, self.config_file)

    def load_best_params(self) -> Params:
        """Loads all the weights of the best checkpoint, including the frozen base.

        Raises:
            InputError: if the directory is not a run of a known format, or has no readable checkpoint.
        """
        self.read_config()
        if not self.has_checkpoint:
            raise InputError(f"{self.path} has no checkpoint yet")
        if is_url(self.path):
            with TemporaryDirectory(prefix="mmft-run-") as staging_directory:
                Mirror(self.path, Path(staging_directory)).download((), skipped_items=("optimiser",))
                params = self._load_best_checkpoint(Path(staging_directory))
        else:
            params = self._load_best_checkpoint(self.path)
        base_file = self.path / BASE_FILE
        return params | {"base": load_weights(base_file)} if path_exists(base_file) else params

    def _load_best_checkpoint(self, local_directory: Path) -> Params:
        from mmft_jax.training.checkpoints import Checkpoints  # Orbax is slow to import

        with closing(Checkpoints(local_directory / CHECKPOINTS, run_path=self.path)) as checkpoints:
            return checkpoints.load_best_params()

    @contextmanager
    def open(self, config: RunConfig) -> Iterator[tuple[Path, Mirror | None]]:
        """Acquires the run for one writer, to start it or to resume it.

        Args:
            config: the settings to train with. They are stored unless the run has a checkpoint.

        Yields:
            The local directory to write to and, for a run in a bucket, the mirror that uploads that directory.

        Raises:
            InputError: if the directory has unrelated files, another writer, or checkpoints of other settings.
        """
        if path_exists(self.config_file):
            self.read_config()  # another program's config.json must not be replaced
        elif any(not entry.name.startswith(".") for entry in list_directory(self.path)):
            raise InputError(f"{self.path} contains other files and is not a run directory: choose another directory")
        if is_url(self.path):
            with self._open_remote(config) as opened:
                yield opened
        else:
            with self._lock_local():
                self._check_resumable(config)
                self._store_config(config)
                yield self.path, None

    @contextmanager
    def _lock_local(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _open_remote(self, config: RunConfig) -> Iterator[tuple[Path, Mirror]]:
        self._check_resumable(config)  # before `acquire`, which stops any other writer
        with TemporaryDirectory(prefix="mmft-run-") as staging_directory:
            mirror = Mirror(self.path, Path(staging_directory))
            mirror.acquire()
            self._store_config(config)
            mirror.download((METRICS_FILE,))
            try:
                yield Path(staging_directory), mirror
            finally:
                with suppress(InputError):  # only log rows after the last checkpoint can be pending
                    mirror.upload_files()

    def _check_resumable(self, config: RunConfig) -> None:
        if self.has_checkpoint and (differences := describe_differences(self.read_config(), config)):
            raise InputError(
                f"{self.path} contains a run with other settings; repeat them or choose another directory:\n  "
                + "\n  ".join(differences)
            )

    def _store_config(self, config: RunConfig) -> None:
        if not self.has_checkpoint:  # a run that failed before its first checkpoint may restart with other settings
            write_bytes(self.config_file, encode_config(config))
