"""The complete RGB-thermal tracker: a small version of the paper's model, and the shipped `rgbt-lite`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MICRO_RGBT

import mmft_jax
from data_pipelines.datasets.discovery import add_thermal, find_sequences
from data_pipelines.synthetic.clips import generate_rgbt_clip
from data_pipelines.synthetic.config import ClipConfig
from mmft_jax import boxes
from mmft_jax.evaluation import score
from mmft_jax.initialisation import init_params
from mmft_jax.rgbt.network import RgbtNetwork
from mmft_jax.rgbt.online_learning import ClassifierState
from mmft_jax.rgbt.ridge import LinearModel
from mmft_jax.rgbt.tracker import RgbtState, RgbtTracker
from mmft_jax.rgbt_normalisation import RgbtNormalisation

KEY = jax.random.key(0)

for_both_models = pytest.mark.parametrize(
    "model_fixture", ["micro_model", pytest.param("lite_model", marks=pytest.mark.optimised)]
)


class ForcedRun(NamedTuple):
    """The result of tracking nine frames with a classifier that outputs a constant logit."""

    is_confident: bool
    update_frame_indices: list[int]
    lost_flags: list[bool]
    final_state: RgbtState


def make_rgbt_clip(seed, frame_count, outages=0.0):
    """Returns the four-channel frames and the ground-truth boxes of a synthetic clip."""
    config = ClipConfig(frames=frame_count, thermal=True, outages=outages, width=192, height=144)
    rendered = list(generate_rgbt_clip(config, np.random.default_rng(seed)))
    frames = np.stack([np.dstack([visible.frame, thermal.frame]) for visible, thermal in rendered])
    return frames, np.array([visible.box for visible, _ in rendered])


def track_frames(model, frames, initial_box, seed=0):
    tracker = mmft_jax.LiveTracker(*model, seed=seed)
    frames = iter(frames)
    tracker.init(next(frames), initial_box)
    return np.array([initial_box] + [tracker.update(frame).box for frame in frames])


def compute_auc(model, frames, ground_truth):
    return score(track_frames(model, frames, ground_truth[0]), ground_truth, "otb").auc


def normalise_frame(frame):
    return RgbtNormalisation.estimate(frame, None).apply(frame)


@pytest.fixture(scope="module")
def lite_model():
    return mmft_jax.load("rgbt-lite")


@pytest.fixture(scope="module")
def micro_model():
    network = RgbtNetwork(MICRO_RGBT)
    return RgbtTracker(network), init_params(network, KEY)


@pytest.fixture(scope="module", params=[50, -50], ids=["confident", "lost"])
def forced_run(request, micro_model):
    logit = request.param
    tracker, params = micro_model
    frames, ground_truth = make_rgbt_clip(seed=0, frame_count=10)
    state = jax.jit(tracker.init)(params, frames[0], ground_truth[0], KEY)
    fc6 = LinearModel(kernel=jnp.zeros((8, 2)), bias=jnp.float32([-logit, logit]))
    state = state._replace(classifier=ClassifierState.from_params(state.classifier.params._replace(fc6=fc6)))
    step = jax.jit(tracker.step)
    update_frame_indices = []
    lost_flags = []
    for frame_index, frame in enumerate(frames[1:], start=1):
        previous_bias = state.classifier.params.fc6.bias
        state, estimate = step(params, state, frame)
        lost_flags.append(bool(estimate.lost))
        if (state.classifier.params.fc6.bias != previous_bias).any():
            update_frame_indices.append(frame_index)
    return ForcedRun(logit > 0, update_frame_indices, lost_flags, state)


def test_update_interval_depends_on_confidence(forced_run):
    assert forced_run.update_frame_indices == ([4, 8] if forced_run.is_confident else [3, 6, 9])


def test_negative_logit_is_reported_as_lost(forced_run):
    assert forced_run.lost_flags == [not forced_run.is_confident] * 9


def test_only_confident_frames_store_samples(forced_run):
    expected_count = 10 if forced_run.is_confident else 1
    assert forced_run.final_state.positives.stored_count == expected_count
    assert forced_run.final_state.negatives.stored_count == expected_count


@for_both_models
def test_seed_determines_boxes(model_fixture, request):
    model = request.getfixturevalue(model_fixture)
    frames, ground_truth = make_rgbt_clip(seed=1, frame_count=8)
    first, same_seed, other_seed = (track_frames(model, frames, ground_truth[0], seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, same_seed)
    assert (first != other_seed).any()


@for_both_models
def test_scan_matches_live_tracker(model_fixture, request):
    tracker, params = request.getfixturevalue(model_fixture)
    frames, ground_truth = make_rgbt_clip(seed=1, frame_count=8)

    def track_with_scan(params, frames):
        state = tracker.init(params, frames[0], ground_truth[0], KEY)
        _, estimates = jax.lax.scan(lambda state, frame: tracker.step(params, state, frame), state, frames[1:])
        return estimates.box

    expected = track_frames((tracker, params), frames, ground_truth[0])[1:]
    np.testing.assert_allclose(jax.jit(track_with_scan)(params, frames), expected, atol=0.02)


def test_vmapped_tracker_lowers_for_accelerators_without_host_calls(lite_model):
    tracker, params = lite_model
    frames, initial_boxes = make_rgbt_clip(seed=1, frame_count=2)

    def track_one_frame(params, frames, box):
        return tracker.step(params, tracker.init(params, frames[0], box, KEY), frames[1])[1]

    batched = jax.jit(jax.vmap(track_one_frame, in_axes=(None, None, 0)))
    exported = jax.export.export(batched, platforms=["cuda", "tpu"])(params, frames, initial_boxes)
    assert exported.out_avals[0].shape == (2, 4)
    assert "callback" not in exported.mlir_module()


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"), [(np.uint16, 7000, 13), (np.float32, 280, 1 / 9)], ids=["counts", "kelvin"]
)
def test_normalisation_is_invariant_to_thermal_unit(dtype, offset, scale):
    (frame,), _ = make_rgbt_clip(seed=2, frame_count=1)
    converted = frame.astype(dtype)
    converted[..., 3] = offset + scale * converted[..., 3]
    np.testing.assert_allclose(normalise_frame(converted), normalise_frame(frame), atol=1e-4)


@pytest.mark.optimised
@pytest.mark.parametrize("initial_box", [(50, 40, 2, 30), (-20, 60, 500, 10), (180, 130, 40, 40)])
def test_degenerate_input_gives_finite_boxes(lite_model, initial_box):
    frames = make_rgbt_clip(seed=2, frame_count=8)[0].astype(np.float32)
    frames[:, 60:70, 40:60, 3] = np.nan
    frames[3] = 0
    frames[4] = np.nan
    assert boxes.is_present(track_frames(lite_model, frames, initial_box)).all()


@pytest.mark.optimised
def test_fusion_outperforms_single_modality_under_outages(lite_model):
    clips = [make_rgbt_clip(seed, frame_count=50, outages=1.0) for seed in range(100, 104)]

    def compute_mean_auc(channel_mask):
        masked_clips = [(np.where(channel_mask, frames, 0), ground_truth) for frames, ground_truth in clips]
        return np.mean([compute_auc(lite_model, *clip) for clip in masked_clips])

    is_thermal = np.arange(4) == 3
    assert compute_mean_auc(True) > max(compute_mean_auc(~is_thermal), compute_mean_auc(is_thermal)) + 0.1


@pytest.mark.optimised
def test_auc_on_real_rgbt_videos(lite_model, reference_data_directory):
    aucs = [
        compute_auc(lite_model, sequence, sequence.boxes)
        for sequence in find_sequences(reference_data_directory / "rgbt")
    ]
    assert np.mean(aucs) > 0.68


@pytest.mark.optimised
def test_auc_with_greyscale_as_thermal_channel(lite_model, reference_data_directory):
    (sequence,) = add_thermal(
        find_sequences(reference_data_directory / "rgb/Crossing"), reference_data_directory / "rgb/Crossing"
    )
    assert compute_auc(lite_model, sequence, sequence.boxes) > 0.65
