"""The rules of `MaskTracker`, on a stub of SAM 2.1 that segments by colour."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sam2_stub import BLUE, GREEN, RED, WHITE, StubSam2, draw_frame

import mmft_jax
from mmft_jax import boxes
from mmft_jax.config import Sam2Config
from mmft_jax.mmft.mask_tracker import MaskTracker
from mmft_jax.mmft.mask_tracking import appearance, prompts
from mmft_jax.mmft.mask_tracking.motion import create_motion, update_motion
from mmft_jax.mmft.mask_tracking.rules import MaskRules
from mmft_jax.mmft.network import MMFT
from mmft_jax.modality import Modality

FIRST_BOX = (100, 100, 20, 20)


# Every red mask is similar to the first one, so only the predicted IoU decides which is trusted.
TRACKER = MaskTracker(MMFT(StubSam2(Sam2Config()), None), rules=MaskRules(trusted_similarity=2))


@pytest.fixture
def live():
    live = mmft_jax.LiveTracker(TRACKER, {})
    live.init(draw_frame((RED, FIRST_BOX)), FIRST_BOX)
    return live


def count_stored_frames(live):
    return live.state.memory.bank.stored_count.tolist()


def test_box_keeps_margin_of_first_box(live):
    live.init(draw_frame((RED, (100, 100, 20, 30))), (95, 100, 30, 30))
    frame = draw_frame((RED, (110, 105, 20, 30)))
    np.testing.assert_allclose(live.update(frame).box, (105, 105, 30, 30), atol=1.5)
    assert (live.mask() != (frame[..., 0] > 0)).sum() < 0.1 * 20 * 30


def test_first_box_is_mask_if_no_proposal_matches(live):
    live.init(draw_frame((RED, (0, 0, 400, 300))), (100, 100, 20, 30))
    np.testing.assert_allclose(boxes.mask_to_xywh(live.mask()), (100, 100, 20, 30), atol=0.5)


def test_mask_excludes_colour_that_was_background(live):
    live.init(draw_frame((GREEN, (90, 80, 40, 70)), (RED, FIRST_BOX)), FIRST_BOX)
    live.update(draw_frame((GREEN, (100, 100, 26, 20)), (RED, FIRST_BOX)))
    np.testing.assert_allclose(boxes.mask_to_xywh(live.mask()), FIRST_BOX, atol=1.5)


def test_doubtful_mask_grows_slowly_and_freezes_memory(live):
    doubt = BLUE, (80, 80, 8, 8)
    live.update(draw_frame((RED, FIRST_BOX), doubt))
    assert count_stored_frames(live) == [1]
    assert live.update(draw_frame((RED, (100, 100, 45, 20)), doubt)).box[2] <= 1.2 * 20 + 3
    for _ in range(9):
        assert not live.update(draw_frame((RED, FIRST_BOX), doubt)).lost
    assert count_stored_frames(live) == [1]
    live.update(draw_frame((RED, FIRST_BOX), doubt))
    assert count_stored_frames(live) == [2]


def test_deformable_target_is_exempt_from_leak_guard(live):
    guard = live.state.memory.leak_guard
    guard = guard._replace(average=guard.average._replace(correlation=jnp.float32(0.3)))
    live.state = live.state._replace(memory=live.state.memory._replace(leak_guard=guard))
    live.update(draw_frame((RED, (100, 100, 45, 20)), (BLUE, (80, 80, 8, 8))))
    assert boxes.mask_to_xywh(live.mask())[2] == pytest.approx(45, abs=1.5)


def test_expected_position_keeps_velocity_while_masks_are_doubtful():
    motion = create_motion()._replace(velocity=jnp.array([2.0, 0]))
    occluder_box = jnp.array([50.0, 50, 20, 20])
    offsets = []
    for _ in range(30):
        motion = update_motion(
            motion, occluder_box, occluder_box, is_doubtful=True, has_jumped=np.False_, rules=TRACKER.rules
        )
        offsets.append(float(motion.offset[0]))
    assert offsets[0] == pytest.approx(4, abs=0.1)  # two frames after the last mask that moved
    assert offsets[-1] == 20


def test_trusted_mask_may_grow_at_once(live):
    live.update(draw_frame((RED, (100, 100, 45, 20))))
    assert boxes.mask_to_xywh(live.mask())[2] == pytest.approx(45, abs=1.5)
    assert count_stored_frames(live) == [1]


@pytest.mark.parametrize("distant_box", [(220, 150, 20, 20), (375, 275, 20, 20)])
def test_lost_target_is_redetected_anywhere(live, distant_box):
    frame = draw_frame((RED, distant_box))
    lost_count = 0
    while (result := live.update(frame)).lost and lost_count < 40:
        lost_count += 1
        np.testing.assert_allclose(result.box, FIRST_BOX)
        assert result.score == 0 and not live.mask().any()
    assert 0 < lost_count < 40
    assert count_stored_frames(live) == [0]
    np.testing.assert_allclose(live.update(frame).box, distant_box, atol=2)


def test_distant_object_of_another_appearance_is_rejected(live):
    frame = draw_frame((WHITE, (200, 150, 20, 20)))
    assert all(live.update(frame).lost for _ in range(30))


def test_score_is_lower_for_worse_mask(live):
    intact_score = live.update(draw_frame((RED, FIRST_BOX))).score
    assert 0 < live.update(draw_frame((RED, (100, 100, 20, 8)))).score < intact_score <= 1


def test_mask_prompt_replaces_first_mask(live):
    mask = np.zeros((300, 400), bool)
    mask[100:120, 100:120] = np.tri(20)
    np.testing.assert_array_equal(live.init_from_mask(draw_frame((RED, FIRST_BOX)), mask), FIRST_BOX)
    stored_mask = TRACKER.paste_mask(TRACKER.get_prompt_output(live.state), 300, 400)
    np.testing.assert_array_equal(stored_mask, mask)


def test_point_prompt_selects_object(live):
    np.testing.assert_allclose(live.init_from_point(draw_frame((RED, FIRST_BOX)), (105, 112)), FIRST_BOX, atol=3)
    with pytest.raises(mmft_jax.InputError, match="no object"):
        live.init_from_point(draw_frame(), (105, 112))
    with pytest.raises(mmft_jax.InputError, match="inside the 400×300 frame"):
        live.init_from_point(draw_frame(), (105, 312))


@pytest.mark.parametrize(("box", "expected_count"), [((104, 100, 20, 20), 4), ((300, 200, 20, 20), 1)])
def test_correction_keeps_memory_of_same_object(live, box, expected_count):
    for _ in range(3):
        live.update(draw_frame((RED, FIRST_BOX)))
    frame = draw_frame((RED, box))
    live.correct(frame, box)
    assert count_stored_frames(live) == [expected_count]
    np.testing.assert_allclose(live.update(frame).box, box, atol=1.5)


@pytest.mark.parametrize("blank_channels", [slice(0, 3), slice(3, 4)])
def test_blank_modality_is_ignored_and_not_stored(blank_channels):
    def draw_pair(box):
        visible = draw_frame((RED, box))
        return np.concatenate([visible, visible[..., :1]], axis=-1)

    live = mmft_jax.LiveTracker(MaskTracker(TRACKER.network, modality=Modality.RGB_THERMAL), {})
    live.init(draw_pair(FIRST_BOX), FIRST_BOX)
    frame = draw_pair((112, 104, 20, 20))
    frame[..., blank_channels] = 0
    np.testing.assert_allclose(live.update(frame).box, (112, 104, 20, 20), atol=2)
    assert count_stored_frames(live) == ([1, 0] if blank_channels.start else [0, 1])


def test_scan_and_vmap_equal_loop(live):
    videos = np.array([[draw_frame((RED, (100 + speed * k, 100, 20, 20))) for k in range(4)] for speed in (3, 9)])

    def track_video(frames):
        state = TRACKER.init({}, frames[0], FIRST_BOX)
        return jax.lax.scan(lambda state, frame: TRACKER.step({}, state, frame), state, frames[1:])[1].box

    expected = [live.update(frame).box for frame in videos[1, 1:]]
    np.testing.assert_allclose(jax.jit(jax.vmap(track_video))(videos)[1], expected, atol=0.3)


def test_pixel_classifier_equals_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(8, 8, 5)).astype(np.float32)
    mask = np.zeros((8, 8), np.float32)
    mask[2:5, 1:5] = 1
    cells = appearance.CellFeatures(features[::2, ::2], features)
    inputs = np.c_[features.reshape(64, 5), np.ones(64)]
    weights = np.where(mask.ravel(), 1 / 12, 3 / 52)
    solution = np.linalg.solve(
        inputs.T * weights @ inputs + 0.01 * np.eye(6), inputs.T * weights @ (2 * mask.ravel() - 1)
    )
    scores = jax.jit(lambda: appearance.classify_cells(appearance.fit_appearance(cells, mask), cells))()
    np.testing.assert_allclose(scores.ravel(), inputs @ solution, atol=1e-3)


def test_point_selects_stable_mask_that_recurs_over_large_diffuse_one():
    windows = np.array([[0, 0, 400, 400], [100, 100, 200, 200]], np.float32)
    logits = np.full((2, 2, 40, 40), -9.0, np.float32)
    logits[0, 0, 10:30, 2:38] = 0.5
    logits[0, 1, 18:22, 16:24] = logits[1, 1, 16:24, 12:28] = 9
    scores = prompts.score_point_masks(logits, np.full((2, 2), 0.6), windows)
    assert scores.argmax(axis=1).tolist() == [1, 1]
