"""Synthetic RGB-thermal clips."""

from dataclasses import replace

import cv2
import numpy as np
from dataset_files import write_masked_sequence

from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.synthetic.clips import generate_rgbt_clip
from data_pipelines.synthetic.config import ClipConfig
from data_pipelines.synthetic.photos import Photos
from data_pipelines.synthetic.renderer import render_frame
from data_pipelines.synthetic.scenes import build_procedural_scene
from data_pipelines.synthetic.thermal import build_camera_scenes
from mmft_jax import boxes


def test_visible_and_thermal_outages_do_not_overlap():
    rng = np.random.default_rng(4)
    visible, thermal = build_camera_scenes(rng, build_procedural_scene(rng, 128, 96, 60, 3), outages=True)
    empty = replace(
        thermal, objects=[scene_object for scene_object in thermal.objects if scene_object is not thermal.target]
    )
    colour, thermal_frames, background = (
        [render_frame(scene, time, 0) for time in range(60)] for scene in (visible, thermal, empty)
    )
    is_dark = np.array([rendered.frame.mean() < 5 for rendered in colour])
    is_crossover = np.array([(a.frame == b.frame).all() for a, b in zip(thermal_frames, background, strict=True)])
    assert is_dark.sum() == is_crossover.sum() == 15
    assert not (is_dark & is_crossover).any()
    assert 0 < abs(colour[0].box - thermal_frames[0].box).max() <= 3


def test_hottest_pixel_rarely_locates_target_in_collages(tmp_path):
    photos = Photos(find_training_videos(write_masked_sequence(tmp_path)))
    config = ClipConfig(frames=1, thermal=True, outages=0)
    hits = []
    for seed in range(40):
        ((_, rendered),) = generate_rgbt_clip(config, np.random.default_rng(seed), photos)
        hottest = np.array(cv2.minMaxLoc(cv2.blur(rendered.frame, (5, 5)))[3])
        hits.append((abs(hottest - boxes.compute_centre(rendered.box)) < rendered.box[2:] / 2).all())
    assert 0.05 < np.mean(hits) < 0.5
