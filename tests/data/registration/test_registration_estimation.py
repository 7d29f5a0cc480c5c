"""Estimation of the thermal-to-visible transform, against warps with known parameters."""

import cv2
import numpy as np
import pytest

from data_pipelines.registration.estimation import Registration, estimate_transform
from data_pipelines.synthetic.clips import generate_rgbt_clip
from data_pipelines.synthetic.config import ClipConfig
from mmft_jax.errors import InputError

WIDTH = 128
HEIGHT = 96


def generate_pairs(seed):
    """Returns four frame pairs, and the offset of the generator's thermal camera."""
    config = ClipConfig(frames=4, stride=12, width=WIDTH, height=HEIGHT, thermal=True, outages=0)
    clip = list(generate_rgbt_clip(config, np.random.default_rng(seed)))
    offset = np.median([thermal.box[:2] - visible.box[:2] for visible, thermal in clip], axis=0)
    return [(visible.frame, np.atleast_3d(thermal.frame)[..., 0]) for visible, thermal in clip], offset


@pytest.fixture(scope="module")
def clip():
    return generate_pairs(seed=0)


def misalign(pairs, *, offset=(0, 0), zoom=(1, 1), degrees=0, border_mode=cv2.BORDER_CONSTANT):
    """Returns `pairs` with warped thermal frames, and the affine matrix of the warp in corner coordinates."""
    size = pairs[0][1].shape[1::-1]
    centre = np.divide(size, 2)
    linear = np.diag(zoom) @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
    matrix = np.column_stack([linear, centre + offset - linear @ centre])
    opencv_matrix = np.column_stack([linear, matrix @ [0.5, 0.5, 1] - 0.5])
    warped = [
        (visible, cv2.warpAffine(thermal, opencv_matrix, size, borderMode=border_mode)) for visible, thermal in pairs
    ]
    return warped, matrix


def measure_error(registration, matrix, camera_offset=(0, 0)):
    """Returns the mean error in visible pixels at four points."""
    points = np.array([[[0.3, 0.3], [0.7, 0.3], [0.3, 0.7], [0.7, 0.7]]]) * registration.visible_size
    thermal_points = cv2.transform(points + camera_offset, matrix)
    return np.linalg.norm(cv2.perspectiveTransform(thermal_points, registration.homography) - points, axis=-1).mean()


def draw_timestamp(frame):
    return cv2.putText(frame.copy(), "2026-01-07 12:30", (3, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))


@pytest.mark.parametrize(
    "warp",
    [
        {"offset": (35, 0)},
        {"offset": (-20, 15), "border_mode": cv2.BORDER_REPLICATE},
        {"zoom": (1.25, 1.25)},
        {"zoom": (0.8, 0.8), "border_mode": cv2.BORDER_REFLECT},
        {"zoom": (1.3, 1.15), "offset": (8, -5), "degrees": 3},
    ],
    ids=["offset", "replicated_border", "zoom_in", "reflected_border", "aspect_ratio_and_rotation"],
)
def test_known_warp_is_recovered(clip, warp):
    pairs, camera_offset = clip
    warped, matrix = misalign(pairs, **warp)
    assert measure_error(estimate_transform(warped), matrix, camera_offset) < 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda thermal: 255 - thermal,
        lambda thermal: thermal.astype(np.uint16) + 29000,
        lambda thermal: thermal * 1e-6,
        lambda thermal: np.dstack([thermal] * 3),
        lambda thermal: np.where(np.random.default_rng(0).random(thermal.shape) < 0.02, np.nan, thermal),
    ],
    ids=["inverted", "uint16", "small_unit", "three_channels", "dead_pixels"],
)
def test_estimate_is_independent_of_thermal_encoding(clip, convert):
    pairs, camera_offset = clip
    warped, matrix = misalign(pairs, offset=(20, 0))
    registration = estimate_transform([(visible, convert(thermal)) for visible, thermal in warped])
    assert measure_error(registration, matrix, camera_offset) < 1


def test_homography_includes_thermal_resolution(clip):
    pairs, camera_offset = clip
    warped, matrix = misalign(pairs, offset=(20, 0))
    halved = [(visible, cv2.resize(thermal, (64, 48), interpolation=cv2.INTER_AREA)) for visible, thermal in warped]
    assert measure_error(estimate_transform(halved), matrix / 2, camera_offset) < 1


def test_single_pair_is_sufficient(clip):
    pairs, camera_offset = clip
    warped, matrix = misalign(pairs[:1], offset=(20, 0))
    assert measure_error(estimate_transform(warped), matrix, camera_offset) < 1


def test_unusable_pairs_are_skipped(clip):
    pairs, camera_offset = clip
    warped, matrix = misalign(pairs, offset=(20, 0))
    visible, thermal = warped[0]
    unusable = [(visible * 0, thermal), (visible, thermal * np.nan), (visible, thermal[:9])]
    assert measure_error(estimate_transform(unusable + warped), matrix, camera_offset) < 1


def test_common_timestamp_does_not_hide_offset(clip):
    pairs, camera_offset = clip
    warped, matrix = misalign(pairs, offset=(20, 0))
    registration = estimate_transform([tuple(map(draw_timestamp, pair)) for pair in warped])
    assert measure_error(registration, matrix, camera_offset) < 1


@pytest.mark.parametrize("seed", range(3))
def test_generated_clip_returns_exact_default(seed):
    registration = estimate_transform(generate_pairs(seed)[0])
    assert registration.is_default
    np.testing.assert_array_equal(registration.homography, np.eye(3))


def test_aligned_grey_at_half_resolution_returns_resize(clip):
    pairs = [(visible, cv2.resize(visible[..., 1], (64, 48))) for visible, _ in clip[0]]
    registration = estimate_transform(pairs)
    np.testing.assert_array_equal(registration.homography, np.diag([2, 2, 1]))
    assert registration.confidence > 0.5


def test_unrelated_videos_return_default_with_low_confidence(clip):
    other_pairs, _ = generate_pairs(seed=1)
    registration = estimate_transform([(pair[0], other[1]) for pair, other in zip(clip[0], other_pairs, strict=True)])
    assert registration.is_default
    assert registration.confidence < 0.5


@pytest.mark.parametrize("value", [0, 293.15, np.nan, np.inf])
def test_blank_thermal_video_returns_default(clip, value):
    registration = estimate_transform([(visible, np.full((50, 70), value)) for visible, _ in clip[0]])
    assert registration.is_default
    assert registration.confidence == 0


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (4, 300)])
def test_tiny_frames_return_default(shape):
    rng = np.random.default_rng(0)
    assert estimate_transform([(rng.random((*shape, 3)), rng.random(shape))]).is_default


def test_empty_frame_pairs_raise_input_error():
    with pytest.raises(InputError, match="frame_pairs is empty"):
        estimate_transform([])


def test_description_states_offset_and_zoom():
    homography = np.array([[1.6, 0, 99], [0, 1.6, 38], [0, 0, 1]])
    registration = Registration(homography=homography, visible_size=(640, 480), thermal_size=(320, 240), confidence=0.8)
    assert registration.format_description() == "offset (+35.0, -10.0) px, zoom 1.25 (confidence 0.80)"


@pytest.fixture(scope="module")
def real_pairs(reference_data_directory):
    directory = reference_data_directory / "rgbt" / "Quarreling"
    paths = zip(*(sorted((directory / name).glob("*.jpg"))[::50] for name in "vi"), strict=True)
    return [tuple(cv2.imread(str(path))[..., ::-1].copy() for path in pair) for pair in paths]


def test_real_aligned_video_returns_default(real_pairs):
    assert estimate_transform(real_pairs).is_default


def test_real_video_warp_is_recovered(real_pairs):
    warped, matrix = misalign(real_pairs, offset=(35, 0), zoom=(1.25, 1.25))
    assert measure_error(estimate_transform(warped), matrix) < 2
