"""Editing, tracking, undo and the protection of files, without HTTP."""

# ruff: noqa: F811  (the fixtures are imported)
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from annotation_fixtures import (  # noqa: F401
    FRAME_COUNT,
    LOST_INDEX,
    draw_frame,
    fake_model,
    get_frame_index,
    open_workspace,
    wait_until,
    write_frames,
)
from helpers import write_video

from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.io.label_files import Label, read_label_file
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.sensor import Sensor
from experiments.annotation import label_store
from experiments.annotation.frame_cursor import FrameCursor
from experiments.annotation.videos import build_manifest, select_videos
from mmft_jax import InputError

BOX = (10.0, 20.0, 8.0, 6.0)
OTHER_BOX = (40.0, 30.0, 9.0, 7.0)


@pytest.fixture
def session(open_workspace):
    return open_workspace().session


@pytest.fixture
def read_labels(tmp_path):
    def read(target=1):
        path = tmp_path / f"labels/clip.labels/target-{target}.csv"
        return read_label_file(path, FRAME_COUNT) if path.exists() else {}

    return read


def wait_for_run(session):
    wait_until(lambda: not session.get_snapshot(0)["run"]["is_active"])
    return session.get_snapshot(0)["run"]


def track_targets(session, targets, index):
    session.start_tracking(targets, index)
    assert wait_for_run(session)["error"] is None


def start_blocked_run(session, fake_model):
    fake_model.blocked_index = 5
    session.set_box(1, 0, BOX)
    session.start_tracking([1], 0)
    assert fake_model.is_blocked.wait(60)


def test_tracking_follows_corrections_and_keeps_reviewed_labels(session, read_labels):
    session.set_box(1, 2, BOX)
    session.set_box(1, 8, OTHER_BOX)
    session.edit_range(1, 5, 6, "absent")
    track_targets(session, [1], 0)
    labels = read_labels()
    assert list(labels) == list(range(2, FRAME_COUNT))
    assert [labels[index].box and labels[index].box[0] for index in range(2, 10)] == [
        10,
        11,
        12,
        None,
        None,
        13,
        40,
        41,
    ]
    assert [index for index, label in labels.items() if label.origin == "person"] == [2, 5, 6, 8]
    assert labels[LOST_INDEX] == Label(None, "model", 0.9)


def test_targets_start_at_their_own_frames(session, read_labels):
    session.set_box(1, 0, BOX)
    session.segment_point(2, 4, (30, 30))
    track_targets(session, [1, 2], 0)
    assert read_labels(1)[6].box == (16, 20, 8, 6)
    assert list(read_labels(2).items())[:2] == [
        (4, Label((25, 26, 10, 8), "accepted")),
        (5, Label((26, 26, 10, 8), "model", 0.9)),
    ]


def test_earlier_correction_starts_a_new_tracker_that_knows_the_first_box(session, fake_model, read_labels):
    session.set_box(1, 0, BOX)
    track_targets(session, [1], 0)
    session.set_box(1, 9, OTHER_BOX)
    track_targets(session, [1], 9)
    assert fake_model.trackers[-1].prompt_indices == [0, 9]
    assert [read_labels()[index].box[0] for index in (8, 10)] == [18, 41]


def test_stopped_run_saves_its_frame_and_resumes_with_the_same_tracker(session, fake_model, read_labels):
    start_blocked_run(session, fake_model)
    session.stop_tracking()
    fake_model.resume.set()
    assert wait_for_run(session)["index"] == max(read_labels()) == 5
    tracker_count = len(fake_model.trackers)
    session.set_box(1, 5, OTHER_BOX)
    track_targets(session, [1], 5)
    assert len(fake_model.trackers) == tracker_count
    assert read_labels()[6].box[0] == 41


def test_edit_during_a_run_is_not_overwritten(session, fake_model, read_labels):
    start_blocked_run(session, fake_model)
    session.set_box(2, 0, BOX)
    assert session.get_snapshot(0)["run"]["is_active"]
    session.set_box(1, 5, OTHER_BOX)
    fake_model.resume.set()
    track_targets(session, [2], 0)  # it runs after the first has ended
    assert read_labels()[5] == Label(OTHER_BOX, "person")


def test_undo_and_redo_revert_a_whole_run(session, read_labels):
    session.set_box(1, 0, BOX)
    track_targets(session, [1], 0)
    tracked = read_labels()
    assert session.undo_edit() == (1, 1)
    assert read_labels() == {0: Label(BOX, "person")}
    session.undo_edit()
    assert read_labels() == {}
    session.redo_edit()
    session.redo_edit()
    assert read_labels() == tracked


def test_accepting_keeps_the_origin_of_a_persons_box(session, read_labels):
    session.set_box(1, 0, BOX)
    track_targets(session, [1], 0)
    session.edit_range(1, 0, LOST_INDEX, "accept")
    labels = read_labels()
    assert [labels[index].origin for index in (0, 1, LOST_INDEX + 1)] == ["person", "accepted", "model"]
    assert labels[LOST_INDEX].is_ground_truth


def test_damaged_frame_remains_unlabelled(tmp_path, session, read_labels):
    (tmp_path / "clip/0004.png").write_bytes(b"damaged")
    session.set_box(1, 0, BOX)
    track_targets(session, [1], 0)
    assert set(range(FRAME_COUNT)) - read_labels().keys() == {3}
    with pytest.raises(DamagedFrameError):
        session.images.read_image(3, "colour")


def test_failed_write_is_not_published(session, monkeypatch):
    def fail_write(*_):
        raise OSError("disk full")

    session.set_box(1, 0, BOX)
    monkeypatch.setattr(label_store, "write_label_file", fail_write)
    session.start_tracking([1], 0)
    assert wait_for_run(session)["error"] == "disk full"
    assert session.get_snapshot(0)["changes"] == [(1, 0, Label(BOX, "person"))]


def test_second_server_is_refused_for_the_same_video_only(tmp_path, session, open_workspace):
    with pytest.raises(InputError, match="another annotate process"):
        open_workspace()
    session.set_box(1, 0, BOX)
    open_workspace(tmp_path / "other").session.set_box(1, 0, BOX)
    assert [sequence.name for sequence in find_sequences(tmp_path / "labels")] == ["clip", "other"]


@pytest.mark.parametrize("target", [1, 2])
def test_file_of_another_program_is_not_overwritten(tmp_path, session, target):
    session.set_box(1, 0, BOX)
    (path := tmp_path / f"labels/clip.labels/target-{target}.csv").write_text("mine")
    with pytest.raises(InputError, match="another program"):
        session.set_box(target, 1, BOX)
    assert path.read_text() == "mine"


def test_directory_with_other_files_is_refused(tmp_path, open_workspace):
    (tmp_path / "labels/clip.labels").mkdir(parents=True)
    (tmp_path / "labels/clip.labels/target-1.csv").write_text("mine")
    with pytest.raises(InputError, match="was not written by annotate"):
        open_workspace()


def test_labels_reopen_only_for_the_same_video(tmp_path, open_workspace):
    workspace = open_workspace()
    workspace.session.set_box(1, 0, BOX)
    workspace.close()
    with pytest.raises(InputError, match="another video with the same name"):
        open_workspace(tmp_path / "new/clip")
    with pytest.raises(InputError, match="no sensor option"):
        open_workspace(sensor=Sensor(band_order=(0, 1, 2)))
    shutil.rmtree(tmp_path / "clip")
    with pytest.raises(InputError, match="had 30 frames"):
        open_workspace(write_frames(tmp_path / "short/clip", 5))
    cv2.imwrite(str(write_frames(tmp_path / "edited/clip") / "0001.png"), draw_frame(20))
    with pytest.raises(InputError, match="another first frame"):
        open_workspace(tmp_path / "edited/clip")
    assert open_workspace(tmp_path / "new/clip").session.get_snapshot(0)["changes"] == [(1, 0, Label(BOX, "person"))]
    assert find_sequences(tmp_path / "labels")[0].path == tmp_path / "new/clip"


def test_manifest_restores_the_registered_frames_of_a_pair(tmp_path):
    write_video(tmp_path / "visible.mp4", map(draw_frame, range(3)), 25)
    (video,) = add_thermal(find_sequences(tmp_path / "visible.mp4"), write_frames(tmp_path / "infrared", 3))
    video = replace(video, thermal_homography=np.array([[1.0, 0, 7], [0, 1, 3], [0, 0, 1]]))
    manifest = build_manifest(video, tmp_path / "pair")
    manifest.write(tmp_path / "pair")
    np.testing.assert_array_equal(list(manifest.read(tmp_path / "pair").open_sequence(tmp_path / "pair")), list(video))


def test_reopening_keeps_the_stored_thermal_transform(tmp_path, open_workspace):
    write_frames(tmp_path / "clip/visible", 2)
    write_frames(tmp_path / "clip/infrared", 2)
    homography = np.array([[1.0, 0, 7], [0, 1, 3], [0, 0, 1]])
    for transform in (homography, None):
        workspace = open_workspace(transform=transform)
        workspace.session.set_box(1, 0, BOX)
        workspace.close()
    np.testing.assert_array_equal(find_sequences(tmp_path / "labels")[0].thermal_homography, homography)


def test_annotated_input_with_several_targets_is_one_video_with_all_frames(tmp_path):
    directory = write_frames(tmp_path / "clip", 5)
    for number in (1, 2):
        (directory / f"groundtruth_rect.{number}.txt").write_text("1,1,4,4\n" * 5)
    (video,) = select_videos(find_sequences(directory))
    assert (video.name, video.annotation, len(video)) == ("clip", None, 5)


def test_cursor_and_image_cache_are_frame_exact(tmp_path, open_workspace):
    write_video(tmp_path / "clip.mp4", map(draw_frame, range(FRAME_COUNT)), 25)
    indices = [7, 7, 8, 11, 29, 0, 28, 3]
    cursor = FrameCursor(find_sequences(tmp_path / "clip.mp4")[0])
    assert [get_frame_index(cursor.read_frame(index)) for index in indices] == indices
    images = open_workspace(tmp_path / "clip.mp4").session.images
    wait_until(images.list_random_access_views)
    (tmp_path / "clip.mp4").unlink()
    decoded = [cv2.imdecode(np.frombuffer(images.read_image(index, "colour"), np.uint8), 1) for index in indices]
    assert [get_frame_index(image[..., ::-1]) for image in decoded] == indices
