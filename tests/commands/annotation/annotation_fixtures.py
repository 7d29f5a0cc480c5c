"""A video whose frames show their index, and a tracker whose results are known, for the tests of `annotate`."""

import threading
import time
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest

from data_pipelines.datasets.discovery import find_sequences
from experiments.annotation import model_worker
from experiments.annotation.videos import select_videos
from experiments.annotation.workspace import Workspace
from experiments.tracking.model_loading import LoadedModel
from experiments.tracking.model_options import ModelOptions
from mmft_jax.tracking.live import Result

FRAME_COUNT = 30
WIDTH = 80
HEIGHT = 60
UNCERTAIN_INDEX = 12
LOST_INDEX = 20


def draw_frame(index):
    return np.full((HEIGHT, WIDTH, 3), (8 * index, 200, 30), np.uint8)


def get_frame_index(frame):
    return round(frame[0, 0, 0] / 8)


def write_frames(directory, frame_count=FRAME_COUNT):
    directory.mkdir(parents=True)
    for index in range(frame_count):
        cv2.imwrite(str(directory / f"{index + 1:04d}.png"), draw_frame(index)[..., ::-1])
    return directory


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


class FakeModel:
    """Creates trackers, and blocks their update on frame `blocked_index` until `resume` is set."""

    def __init__(self):
        self.trackers = []
        self.blocked_index = None
        self.is_blocked = threading.Event()
        self.resume = threading.Event()

    def create_tracker(self):
        self.trackers.append(FakeTracker(self))
        return self.trackers[-1]


class FakeTracker:
    """Moves its box one pixel to the right in each update, and records its prompts."""

    def __init__(self, model):
        self.prompt_indices = []
        self._model = model

    def init(self, frame, box):
        self._box = np.array(box, float)
        self.prompt_indices.append(get_frame_index(frame))

    correct = init

    def init_from_point(self, frame, point):
        self.init(frame, (point[0] - 5, point[1] - 4, 10, 8))
        return self._box

    def update(self, frame):
        index = get_frame_index(frame)
        if index == self._model.blocked_index:
            self._model.is_blocked.set()
            assert self._model.resume.wait(60)
        self._box = self._box + np.array([1, 0, 0, 0])
        return Result(self._box, score=0.3 if index == UNCERTAIN_INDEX else 0.9, lost=index == LOST_INDEX)


@pytest.fixture
def fake_model(monkeypatch):
    model = FakeModel()
    monkeypatch.setattr(model_worker, "load_model", lambda *_: LoadedModel("fake", "", model.create_tracker, True))
    monkeypatch.setattr(model_worker, "compile_update", lambda *_: None)
    return model


@pytest.fixture
def open_workspace(tmp_path, fake_model):
    """Opens an input, by default `tmp_path/clip`, with its labels in `tmp_path/labels`."""
    with ExitStack() as stack:

        def open_input(path=tmp_path / "clip", sensor=None, transform="none"):
            if not path.exists():
                write_frames(path)
            videos = select_videos(find_sequences(path, sensor))
            return stack.enter_context(closing(Workspace(videos, tmp_path / "labels", ModelOptions(), transform)))

        yield open_input
        fake_model.resume.set()
