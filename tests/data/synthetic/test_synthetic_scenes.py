"""Procedural scenes and their rendering."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from data_pipelines.synthetic.renderer import render_frame
from data_pipelines.synthetic.scenes import build_procedural_scene, make_same_spectra_control
from mmft_jax import boxes, spectra

ZERO_NOISE = np.zeros((96, 128, 16), np.float32)


@pytest.fixture(scope="module", params=range(4))
def scene(request):
    """The parameter is the seed."""
    return build_procedural_scene(np.random.default_rng(request.param), width=128, height=96, duration=50, bands=16)


@pytest.fixture(scope="module")
def control_scene():
    rng = np.random.default_rng(0)
    return make_same_spectra_control(rng, build_procedural_scene(rng, width=128, height=96, duration=60, bands=16))


def get_distractors(scene):
    return [other for other in scene.objects if other.sprites is scene.target.sprites and other is not scene.target]


def render_single_object(scene, scene_object, time):
    return render_frame(replace(scene, objects=[scene_object], target=scene_object), time, ZERO_NOISE)


def render_white_target_on_black(scene, time):
    white_target = replace(scene.target, materials=np.ones((3, 16)))
    black_background = replace(scene.background, materials=np.zeros((3, 16)))
    return render_single_object(replace(scene, background=black_background), white_target, time)


def test_distractor_is_metamer_of_target(scene):
    recoloured_target = replace(scene.target, materials=get_distractors(scene)[0].materials)
    original = render_single_object(scene, scene.target, time=0).frame.astype(float)
    difference = original - render_single_object(scene, recoloured_target, time=0).frame
    assert abs(difference @ spectra.make_false_colour_matrix(16)).max() <= 1
    assert abs(difference).max() > 20


def test_distractor_crosses_target(scene):
    distractor = get_distractors(scene)[0]
    overlaps = [
        boxes.compute_iou(
            render_single_object(scene, scene.target, time).box, render_single_object(scene, distractor, time).box
        )
        for time in range(30)
    ]
    assert overlaps[0] < 0.05
    assert max(overlaps) > 0.3


@pytest.mark.parametrize("time", [0, 31])
def test_box_matches_rendered_pixels(scene, time):
    rendered = render_white_target_on_black(scene, time)
    expected_box = cv2.boundingRect((rendered.frame[..., 0] > 120).astype(np.uint8))
    np.testing.assert_allclose(expected_box, rendered.box, atol=2)


@pytest.mark.parametrize("time", [0, 31])
def test_unoccluded_target_is_fully_visible(scene, time):
    assert render_white_target_on_black(scene, time).visible_fraction > 0.97


def test_occluder_reduces_visible_fraction(scene):
    occluder = replace(scene.target)
    assert render_frame(replace(scene, objects=[scene.target, occluder]), 0, ZERO_NOISE).visible_fraction < 0.3


def test_control_distractors_have_target_spectra(control_scene):
    distractors = get_distractors(control_scene)
    assert distractors
    assert all((distractor.materials == control_scene.target.materials).all() for distractor in distractors)


def test_control_illumination_changes_colour(control_scene):
    gains = np.array([control_scene.illumination(time) for time in range(60)])
    assert np.ptp(gains[:, 0] / gains[:, -1]) > 0.1


def test_control_target_enters_shadow(control_scene):
    assert min(control_scene.target.illumination(time).mean() for time in range(60)) < 0.8
