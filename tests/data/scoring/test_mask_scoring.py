"""J and F of mask files."""

import shutil

import numpy as np
import PIL.Image
import pytest
from dataset_files import ROW, write_files, write_sequence

from data_pipelines.scoring import evaluate
from mmft_jax import InputError


def draw_labels(width=10, index=1):
    """Returns the left `width` columns of the annotated box, which is 10 wide."""
    labels = np.zeros((24, 32), np.uint8)
    labels[6:14, 4 : 4 + width] = index
    return labels


def write_masks(directory, label_images, first_number=0, is_indexed=True):
    directory.mkdir(parents=True, exist_ok=True)
    for number, labels in enumerate(label_images, start=first_number):
        image = PIL.Image.fromarray(labels)
        if is_indexed:
            image.putpalette([0] * 768)  # only the indices distinguish the objects
        image.save(directory / f"{number:06}.png")


def write_case(root, name="a", widths=(0, 10, 5, 0), rows=ROW * 4):
    """Writes binary true masks numbered from 1, and predictions numbered from 0 with J = `widths` / 10."""
    write_sequence(root / "truth" / name, rows, numbers=range(1, len(widths) + 1))
    write_masks(root / "truth" / name / "masks", [draw_labels(index=255)] * len(widths), 1, is_indexed=False)
    write_files(root, {f"ours/{name}.txt": rows})
    write_masks(root / "ours/masks" / name, map(draw_labels, widths))


@pytest.fixture
def root(tmp_path):
    write_case(tmp_path)
    return tmp_path


def evaluate_case(root, **options):
    return evaluate(root / "truth", root / "ours", "otb", **options)


def test_first_and_last_frame_are_excluded(root):
    assert evaluate_case(root).summary()["ours"]["j_mean"] == 0.75


def test_sequences_have_equal_weights(root):
    write_case(root, "b", widths=(10, 0, 10), rows=ROW * 3)
    summary = evaluate_case(root).summary()["ours"]
    assert (summary["j_mean"], summary["sequences"]["b"]["j_and_f"]) == (0.375, 0)


def test_runs_are_averaged(root):
    shutil.copytree(root / "ours", root / "runs/seed-0")
    shutil.copytree(root / "ours", root / "runs/seed-1")
    write_masks(root / "runs/seed-1/masks/a", [draw_labels()] * 4)
    assert evaluate(root / "truth", root / "runs", "otb").score_masks("runs").j_mean == 0.875


def test_frames_up_to_late_start_are_excluded(tmp_path):
    write_case(tmp_path, widths=(0, 10, 5, 0), rows="nan,nan,nan,nan\n" + ROW * 3)
    assert evaluate_case(tmp_path).score_masks("ours").j_mean == 0.5


def test_frame_without_true_mask_is_excluded(root):
    (root / "truth/a/masks/000002.png").unlink()
    evaluation = evaluate_case(root)
    assert evaluation.score_masks("ours").j_mean == 0.5
    assert any("omit 1 frame(s)" in note for note in evaluation.notes)


def test_first_box_selects_object_and_void_is_background(root):
    labels = draw_labels(index=2)
    labels[18:, 20:] = 1
    labels[:2] = 255
    write_masks(root / "truth/a/masks", [labels] * 4, first_number=1)
    write_masks(root / "ours/masks/a", [draw_labels(5, index=3) + (labels == 1)] * 4)
    assert evaluate_case(root).score_masks("ours").j_mean == 0.5


def test_targets_tracked_together_have_one_mask_directory(root):
    labels = draw_labels()
    labels[16:, 20:] = 2
    write_masks(root / "truth/a/masks", [labels] * 4, first_number=1)
    write_masks(root / "ours/masks/a", [labels, *[labels * (labels == 2)] * 3])
    rows = {1: ROW * 4, 2: "20,16,12,8\n" * 4}
    for number, text in rows.items():
        write_files(root, {f"truth/a/groundtruth_rect.{number}.txt": text, f"ours/a-{number}.txt": text})
    (root / "truth/a/groundtruth.txt").unlink()
    (root / "ours/a.txt").unlink()
    scores = evaluate_case(root).mask_scores["ours"]
    assert {name: score.j_mean for name, score in scores.items()} == {"a-1": 0, "a-2": 1}


def test_truth_without_masks_is_noted(root):
    shutil.rmtree(root / "truth/a/masks")
    evaluation = evaluate_case(root)
    assert evaluation.score_masks("ours") is None
    assert any("no ground-truth masks" in note for note in evaluation.notes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda directory: (directory / "000001.png").unlink(), "has 3 masks, but .* has 4 frames"),
        (lambda directory: (directory / "000001.png").write_text("text"), r"cannot read the mask .*000001\.png"),
        (lambda directory: write_masks(directory, [draw_labels()[1:]], 1), r"000001\.png has height and width"),
        (lambda directory: write_masks(directory, [draw_labels() + 100], 1, False), "2 grey values"),
        (shutil.rmtree, "is missing, but other results of ours have masks"),
    ],
)
def test_invalid_masks_raise_input_error_unless_ignored(root, damage, message):
    write_case(root, "b")
    damage(root / "ours/masks/b")
    with pytest.raises(InputError, match=message):
        evaluate_case(root)
    assert "j_and_f" not in evaluate_case(root, ignore_masks=True).summary()["ours"]
