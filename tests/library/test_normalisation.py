"""The intensity normalisation, on frames whose correct result is known by construction."""

import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmft_jax.intensity_statistics import compute_quantiles
from mmft_jax.normalisation import estimate_normalisation, normalise_pixels, update_normalisation
from mmft_jax.rgbt_normalisation import RgbtNormalisation

BOX = np.float32([140, 100, 20, 20])
TARGET = np.s_[100:120, 140:160]
CONTEXT = np.s_[70:150, 110:190]


def make_frame(band_count, seed=0):
    """A smooth scene with integer values from about 50 to 150, and a brighter target in `BOX`."""
    rng = np.random.default_rng(seed)
    scene = cv2.resize(rng.uniform(60, 120, (12, 16)), (320, 240))[..., None] + np.linspace(-10, 10, band_count)
    scene[TARGET] += 30
    return scene.round().astype(np.float32)


def normalise(frame):
    return normalise_pixels(frame, estimate_normalisation(frame, BOX))


def normalise_clip(frames):
    normalisation = estimate_normalisation(frames[0], BOX)
    for frame in frames:
        normalisation = update_normalisation(normalisation, frame, BOX)
        yield normalise_pixels(frame, normalisation)


def test_quantiles_match_numpy():
    values = np.random.default_rng(0).normal(size=(101, 3)).astype(np.float32)
    values[:20, 1] = np.nan
    expected = np.nanquantile(values, [0.13, 0.5, 0.99], axis=0, method="lower")
    np.testing.assert_array_equal(compute_quantiles(values, (0.13, 0.5, 0.99)), expected)


@given(st.sampled_from([1, 2, 3, 7]), st.integers(0, 99), st.floats(-6, 6), st.floats(-3000, 3000))
def test_gain_and_offset_have_no_effect(band_count, seed, log_gain, offset):
    frame = make_frame(band_count, seed)
    stored = (10**log_gain * (frame.astype(float) + offset)).astype(np.float32)
    np.testing.assert_allclose(normalise(stored), normalise(frame), atol=1e-4)


@pytest.mark.parametrize(("band_count", "expected"), [(1, (0.08, 0.92)), (3, (0.08, 0.92)), (16, (0.2, 1.0))])
def test_target_and_context_span_the_range(band_count, expected):
    pixels = normalise(make_frame(band_count))[CONTEXT]
    limits = np.quantile(pixels, [0.01, 0.99], axis=(0, 1))
    np.testing.assert_allclose((limits[0].min(), limits[1].max()), expected, atol=0.02)


def test_eight_bit_colour_is_divided_by_255():
    frame = make_frame(3).astype(np.uint8)
    for pixels, stored in zip(normalise_clip([frame, frame // 4]), [frame, frame // 4], strict=True):
        np.testing.assert_array_equal(pixels, stored * np.float32(1 / 255))


def test_eight_bit_grey_equals_radiometric_counts():
    frame = make_frame(1).repeat(3, axis=-1)
    counts = (29000 + 3 * frame).astype(np.uint16)
    np.testing.assert_allclose(normalise(frame.astype(np.uint8)), normalise(counts), atol=1e-4)


@pytest.mark.parametrize("value", [65535, -9999, -3.4e38, np.nan, np.inf])
@pytest.mark.parametrize("band_count", [1, 7])
def test_glare_and_no_data_values_do_not_set_the_levels(band_count, value):
    frame = make_frame(band_count)
    damaged = frame.copy()
    damaged[:, :128] = value  # 40% of the frame, and a fifth of the context
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(normalise(damaged)[TARGET], normalise(frame)[TARGET], atol=0.05)


@pytest.mark.parametrize("value", [65535, 0, np.nan])
def test_stuck_band_becomes_the_mean_of_its_neighbours(value):
    frame = make_frame(5)
    damaged = frame.copy()
    damaged[..., 2] = value
    np.testing.assert_allclose(normalise(damaged), normalise(frame), atol=0.01)


def test_band_on_another_scale_is_mapped_to_the_others():
    frame = make_frame(5)
    damaged = frame * np.float32([1, 1, 100, 1, 1])
    pixels = normalise(damaged)
    np.testing.assert_allclose(np.delete(pixels, 2, axis=-1), np.delete(normalise(frame), 2, axis=-1), atol=1e-5)
    np.testing.assert_allclose(pixels[CONTEXT][..., 2], normalise(frame)[CONTEXT][..., 2], atol=0.15)


def test_sensor_noise_is_not_stretched():
    frame = np.random.default_rng(0).normal(7000, 2, (240, 320, 1)).astype(np.float32)
    assert normalise(frame).std() < 0.07


def test_quantisation_steps_are_not_stretched():
    frame = make_frame(1)
    frame[CONTEXT] = 100 + (frame[CONTEXT] > 90)
    assert np.ptp(normalise(frame)[CONTEXT]) == pytest.approx(0.84 / 48, rel=0.01)


def test_binary_image_keeps_its_contrast():
    frame = np.zeros((240, 320, 1), np.float32)
    frame[TARGET] = 7
    assert np.ptp(normalise(frame)) == pytest.approx(0.84, rel=0.01)


@pytest.mark.parametrize(("gain", "offset"), [(10, 0), (0.1, 0), (1, 500), (1, -500), (3, -2000)])
def test_exposure_step_is_followed_at_once(gain, offset):
    frame = make_frame(4)
    before, after = normalise_clip([frame, gain * frame + offset])
    np.testing.assert_allclose(after, before, atol=1e-3)


def test_exposure_ramp_is_followed():
    frame = make_frame(4)
    first, *_, last = normalise_clip([frame * np.float32(1.02**index) + index for index in range(60)])
    np.testing.assert_allclose(last, first, atol=1e-3)


def test_exposure_step_is_followed_after_a_pan():
    frame = make_frame(1)
    panned = frame + 400
    panned[CONTEXT] = frame[CONTEXT]
    first, *_, last = normalise_clip([frame, *[panned] * 100, panned - 200])
    np.testing.assert_allclose(last[TARGET], first[TARGET], atol=0.1)


@pytest.mark.parametrize("change", ["hot object appears", "target leaves", "blank frame"])
def test_change_of_scene_keeps_the_levels(change):
    frame = make_frame(1)
    changed = frame.copy()
    if change == "hot object appears":
        changed[:40] = 5000
    elif change == "target leaves":
        changed[TARGET] -= 30
    else:
        changed[:] = 0
    first = estimate_normalisation(frame, BOX)
    second = update_normalisation(first, changed, BOX)
    np.testing.assert_allclose((second.black, 1 / second.gain), (first.black, 1 / first.gain), rtol=0.03)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_blank_first_frame_gives_finite_pixels(value):
    blank = np.full((240, 320, 4), value, np.float32)
    normalisation = update_normalisation(estimate_normalisation(blank, BOX), make_frame(4), BOX)
    assert np.isfinite(normalise_pixels(make_frame(4), normalisation)).all()
    assert np.isfinite(normalisation.fill).all()


def test_jax_matches_numpy():
    frames = np.stack([make_frame(5), 3 * make_frame(5, seed=1)])
    frames[..., 1] = 9
    np.testing.assert_allclose(
        jax.jit(lambda x: list(normalise_clip(x)))(frames), list(normalise_clip(frames)), atol=1e-4
    )


def test_thermal_unit_does_not_change_either_modality():
    frame = np.dstack([make_frame(3), make_frame(1, seed=1)]).astype(np.uint8)
    degrees = (frame / [1, 1, 1, 12] - [0, 0, 0, 28]).astype(np.float32)
    pixels = RgbtNormalisation.estimate(degrees, BOX).apply(degrees)
    np.testing.assert_allclose(pixels, RgbtNormalisation.estimate(frame, BOX).apply(frame), atol=1e-4)
    np.testing.assert_allclose(pixels[..., :3], frame[..., :3] / 255, atol=1e-6)
