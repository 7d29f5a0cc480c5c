"""A run's `metrics.jsonl` and TensorBoard events."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from mmft_jax.system.storage import wrap_storage_errors
from mmft_jax.training.run_directory import METRICS_FILE


class Logs:
    """Appends to a run's logs.

    Args:
        directory: the local run directory.
        start_step: the step that training resumes from. Later rows are discarded, because those steps run again.
        run_path: the run's path or URL, for error messages.

    Attributes:
        skipped_steps: the count of skipped steps that was logged up to `start_step`.
    """

    def __init__(self, directory: Path, start_step: int, *, run_path: Path) -> None:
        self._directory = directory.absolute()
        self._start_step = start_step
        self._run_path = run_path
        self._metrics_file = directory / METRICS_FILE
        self._events_writer: Any = None
        self.skipped_steps = 0
        self._truncate_metrics()

    def _truncate_metrics(self) -> None:
        self._metrics_file.touch()
        with self._metrics_file.open("r+b") as file:
            retained_size = 0
            for line in file:
                if not line.endswith(b"\n"):
                    break
                with suppress(ValueError, KeyError, TypeError):  # a corrupt row is retained as it is
                    row = json.loads(line)
                    if row["step"] > self._start_step:
                        break
                    self.skipped_steps = row.get("skipped_steps", 0)
                retained_size += len(line)
            file.truncate(retained_size)

    def write_row(self, step: int, metrics: dict[str, float]) -> None:
        """Appends the `metrics` of `step` to both logs, or raises `StorageError`."""
        with wrap_storage_errors(f"write the logs in {self._run_path}"):
            with self._metrics_file.open("a") as file:
                print(json.dumps({"step": step, **metrics}), file=file)
            # Synchronous: on a full disk `SummaryWriter`'s thread would die, and the run would block on its queue.
            if self._events_writer is None:
                self._open_events_writer()
            for name, value in metrics.items():
                self._events_writer.write_event(Event(wall_time=time.time(), step=step, summary=scalar(name, value)))
            self._events_writer.flush()

    def _open_events_writer(self) -> None:
        events_directory = self._directory / "tensorboard"
        events_directory.mkdir(exist_ok=True)
        self._events_writer = EventsWriter(str(events_directory / "events"))
        # This event makes TensorBoard discard the earlier files' events from that step on.
        restart = Event(step=self._start_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._events_writer.write_event(restart)

    def close(self) -> None:
        """Closes the events file."""
        if self._events_writer is not None:
            with suppress(OSError):  # `write_row` has reported it
                self._events_writer.close()
