"""The `lasot` protocol, compared with a frame-by-frame transcription of its toolkit's rules."""

import math

import numpy as np
import pytest
from dataset_files import ROW, write_files

from data_pipelines.scoring import evaluate
from mmft_jax import InputError


def compute_reference_curves(track, truth, is_absent):
    """Absent frames are removed from the counts, but not from the divisor."""
    track = track.tolist()
    for index in range(1, len(track)):
        if any(map(math.isnan, track[index])) or min(track[index][2:]) <= 0:
            track[index] = track[index - 1]
    track[0] = truth[0]
    rows = []
    for (x, y, w, h), true_box in zip(np.array(track)[~is_absent], truth[~is_absent], strict=True):
        true_x, true_y, true_w, true_h = true_box
        if min(true_box) <= 0:
            rows.append((-1, -1, -1))
            continue
        width = max(min(x + w - 1, true_x + true_w - 1) - max(x, true_x) + 1, 0)
        height = max(min(y + h - 1, true_y + true_h - 1) - max(y, true_y) + 1, 0)
        dx = x + (w - 1) / 2 - true_x - (true_w - 1) / 2
        dy = y + (h - 1) / 2 - true_y - (true_h - 1) / 2
        overlap = width * height / (w * h + true_w * true_h - width * height)
        rows.append((overlap, math.hypot(dx, dy), math.hypot(dx / true_w, dy / true_h)))
    overlaps, errors, normalised_errors = np.transpose(rows)
    return (
        [sum(overlaps > step / 20) / len(truth) for step in range(21)],
        [sum(errors <= step) / len(truth) for step in range(51)],
        [sum(normalised_errors <= step / 100) / len(truth) for step in range(51)],
    )


def format_rows(rows):
    return "".join(",".join(map(str, np.ravel(row))) + "\n" for row in rows)


@pytest.mark.parametrize("is_toolkit_layout", [False, True])
def test_scores_match_toolkit_rules(tmp_path, is_toolkit_layout):
    rng = np.random.default_rng(0)
    truth = rng.integers(20, 80, (60, 4)).astype(float)
    track = truth + rng.normal(0, 7, truth.shape)
    track[[7, 8, 21]] = np.nan
    track[30, 2] = 0
    truth[[10, 40]] = 0  # one is flagged as absent
    truth[50, 0] = 0
    is_occluded = np.isin(np.arange(60), [10, 11, 12])
    is_out_of_view = np.isin(np.arange(60), [12, 19, 20])
    is_absent = is_occluded | is_out_of_view
    data_set_files = {
        "truth/cat/cat-1/groundtruth.txt": truth,
        "truth/cat/cat-1/full_occlusion.txt": [is_occluded.astype(int)],
        "truth/cat/cat-1/out_of_view.txt": [is_out_of_view.astype(int)],
    }
    toolkit_files = {"truth/cat-1.txt": truth, "truth/absent/cat-1.txt": is_absent.astype(int)}
    files = {"ours/cat-1.txt": track} | (toolkit_files if is_toolkit_layout else data_set_files)
    write_files(tmp_path, {name: format_rows(rows) for name, rows in files.items()})
    actual = evaluate(tmp_path / "truth", tmp_path / "ours").summary()["ours"]
    success, precision, normalised = compute_reference_curves(track, truth, is_absent)
    expected = {
        "auc": np.mean(success),
        "precision": precision[20],
        "normalised_precision": normalised[20],
        "normalised_precision_auc": np.mean(normalised),
        "success_curve": success,
        "precision_curve": precision,
        "normalised_precision_curve": normalised,
    }
    for key, value in expected.items():
        assert actual[key] == pytest.approx(value), key


def test_toolkit_attributes_are_read(tmp_path):
    files = {"annos/a.txt": ROW * 2, "annos/absent/a.txt": "0\n0\n", "annos/att/a.txt": "1" + ",0" * 12 + ",1"}
    write_files(tmp_path, files | {"ours/a.txt": ROW * 2})
    assert evaluate(tmp_path / "annos", tmp_path / "ours").attributes == {"ARC": ["a"], "IV": ["a"]}


def test_only_monkey_17_may_have_long_result(tmp_path):
    for name in ("monkey-17", "monkey-18"):
        write_files(tmp_path, {f"truth/{name}.txt": ROW * 2, f"ours/{name}.txt": ROW * 2 + "99,99,9,9\n"})
    evaluation = evaluate(tmp_path / "truth", tmp_path / "ours", "lasot", sequences=["monkey-17"])
    assert evaluation.score("ours").precision == 1
    assert any("no absence flags" in note for note in evaluation.notes)
    with pytest.raises(InputError, match=r"monkey-18\.txt has 3 boxes"):
        evaluate(tmp_path / "truth", tmp_path / "ours", "lasot")
