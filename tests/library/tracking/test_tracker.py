"""The pure tracking functions and the stateful wrapper, with the shipped weights."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import random_like
from hypothesis import given, settings
from hypothesis import strategies as st

import mmft_jax
from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.synthetic.clips import generate_clip
from data_pipelines.synthetic.config import ClipConfig
from mmft_jax import boxes
from mmft_jax.bases.protocol import Estimate
from mmft_jax.bases.transt.network import TransT
from mmft_jax.config import MODELS
from mmft_jax.evaluation.metrics import score
from mmft_jax.mmft.network import ADAPTER, build, fresh_params

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def clip():
    frames, true_boxes, _ = zip(*generate_clip(ClipConfig(frames=7), np.random.default_rng(3)), strict=True)
    return np.stack(frames), np.stack(true_boxes)


@pytest.fixture(scope="module")
def model():
    """The shipped base, under an adapter whose zero-initialised gains are perturbed."""
    network = build(MODELS["mmft-tiny"])
    adapter = fresh_params(network, KEY, ADAPTER)
    adapter = jax.tree.map(np.add, adapter, random_like(adapter, seed=0, scale=0.003))
    return mmft_jax.Tracker(network, bands=16), mmft_jax.load("mmft-tiny")[1] | adapter


@pytest.fixture(scope="module")
def base_tracker():
    return mmft_jax.LiveTracker(*mmft_jax.load("mmft-tiny"))


@pytest.fixture(scope="module")
def loop_tracks(model, clip):
    """Two initial boxes, and the track from each in a Python loop over the jitted `init` and `step`."""
    tracker, params = model
    frames, true_boxes = clip
    initial_boxes = np.stack([true_boxes[0], true_boxes[0] + [-20.3, 7.1, 4, -3]])
    init = jax.jit(tracker.init)
    step = jax.jit(tracker.step)
    tracks = np.zeros((2, len(frames) - 1, 4))
    for target_index, box in enumerate(initial_boxes):
        state = init(params, frames[0], box, KEY)
        for frame_index, frame in enumerate(frames[1:]):
            state, output = step(params, state, frame)
            tracks[target_index, frame_index] = output.box
    return initial_boxes, tracks


def make_scan_function(model, frames):
    tracker, params = model

    def scan_frames(box):
        state = tracker.init(params, frames[0], box, KEY)
        return jax.lax.scan(lambda state, frame: tracker.step(params, state, frame), state, frames[1:])[1].box

    return scan_frames


def track_frames(live_tracker, frames, box):
    live_tracker.init(frames[0], box)
    return np.stack([live_tracker.update(frame).box for frame in frames[1:]])


def test_loop_follows_target(loop_tracks, clip):
    _, tracks = loop_tracks
    assert boxes.compute_iou(tracks[0], clip[1][1:]).mean() > 0.6


def test_scan_matches_loop(model, clip, loop_tracks):
    initial_boxes, expected = loop_tracks
    np.testing.assert_allclose(jax.jit(make_scan_function(model, clip[0]))(initial_boxes[0]), expected[0], atol=1e-2)


def test_vmap_matches_loop(model, clip, loop_tracks):
    initial_boxes, expected = loop_tracks
    actual = jax.jit(jax.vmap(make_scan_function(model, clip[0])))(initial_boxes)
    np.testing.assert_allclose(actual, expected, atol=1e-2)


def test_live_tracker_matches_loop(model, clip, loop_tracks):
    initial_boxes, expected = loop_tracks
    actual = track_frames(mmft_jax.LiveTracker(*model), clip[0], initial_boxes[0])
    np.testing.assert_allclose(actual, expected[0], atol=1e-2)


def test_new_frame_size_recompiles_only_crops(model, clip, caplog):
    frames, true_boxes = clip
    live_tracker = mmft_jax.LiveTracker(*model)
    track_frames(live_tracker, frames[:3], true_boxes[0])
    with jax.log_compiles():
        track_frames(live_tracker, frames[:3, :91, :125], true_boxes[0])
    compiled_names = [message.split()[1] for message in caplog.messages if message.startswith("Compiling")]
    assert compiled_names == ["jit(crop_template)", "jit(crop_search)"]


def test_track_is_invariant_to_dtype(model, clip):
    frames, true_boxes = clip
    live_tracker = mmft_jax.LiveTracker(*model)
    expected = track_frames(live_tracker, frames, true_boxes[0])
    for converted in (frames.astype(np.uint16), frames.astype(np.uint16) * 16, frames * 3e-5):
        np.testing.assert_allclose(track_frames(live_tracker, converted, true_boxes[0]), expected, atol=0.05)


@pytest.mark.parametrize("is_grey", [False, True], ids=["spectral", "grey"])
@settings(max_examples=10)
@given(log_gain=st.floats(-5, 3), offset=st.floats(-2000, 2000))
def test_track_is_invariant_to_gain_and_offset(model, base_tracker, clip, is_grey, log_gain, offset):
    """`offset` is in units of the original values, so that float32 preserves their differences."""
    frames = clip[0].astype(np.float32)
    box = clip[1][0]
    live_tracker = base_tracker if is_grey else mmft_jax.LiveTracker(*model)
    if is_grey:
        frames = frames.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    transformed = ((frames + offset) * 10**log_gain).astype(np.float32)
    expected = track_frames(live_tracker, frames, box)
    np.testing.assert_allclose(track_frames(live_tracker, transformed, box), expected, atol=0.05)


def test_absent_target_is_reported_as_lost(base_tracker, clips):
    sequence, other_sequence = find_sequences(clips / "rgb" / "test")
    for frame_without_target in (np.full_like(sequence.read_frame(0), 120), other_sequence.read_frame(0)):
        base_tracker.init(sequence.read_frame(0), sequence.boxes[0])
        assert not base_tracker.update(sequence.read_frame(1)).lost
        assert base_tracker.update(frame_without_target).lost


def test_box_size_is_smoothed_at_size_rate():
    base = TransT(replace(MODELS["mmft-tiny"].base, size_rate=0.25))
    estimate = Estimate(jnp.array([30.0, 30, 60, 20]), score=1.0, lost=False)
    assert base.settle(np.array([0.0, 0, 20, 20]), estimate, np.array([200.0, 200])).tolist() == [45, 30, 30, 20]


def test_update_before_init_raises_input_error(model, clip):
    with pytest.raises(mmft_jax.InputError, match="before update"):
        mmft_jax.LiveTracker(*model).update(clip[0][0])


def test_mask_of_box_tracker_raises_input_error(model, clip):
    live_tracker = mmft_jax.LiveTracker(*model)
    track_frames(live_tracker, clip[0][:2], clip[1][0])
    with pytest.raises(mmft_jax.InputError, match="predicts no mask"):
        live_tracker.mask()


@pytest.mark.parametrize(
    ("band_count", "box", "message"),
    [
        (16, (5, 5, 0, 9), "above 0"),
        (16, (500, 5, 9, 9), "outside the 128×96 frame"),
        (7, (5, 5, 9, 9), "expects 16 bands"),
    ],
)
def test_invalid_init_raises_input_error(model, clip, band_count, box, message):
    with pytest.raises(mmft_jax.InputError, match=message):
        mmft_jax.LiveTracker(*model).init(clip[0][0, ..., :band_count], box)


@pytest.mark.parametrize("name", ["rgb/Crossing", "spectral/car-7band"])
def test_auc_on_real_video(reference_data_directory, name):
    (sequence,) = find_sequences(reference_data_directory / name)
    live_tracker = mmft_jax.LiveTracker(*mmft_jax.load("mmft-tiny", sequence.bands))
    track = [sequence.boxes[0], *track_frames(live_tracker, list(sequence), sequence.boxes[0])]
    assert score(track, sequence.boxes, "otb").auc >= 0.45
