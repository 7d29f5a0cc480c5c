"""Scoring of result files, as users and toolkits name them."""

import re

import numpy as np
import pytest
from dataset_files import write_files, write_sequence

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.scoring import evaluate
from data_pipelines.scoring.evaluation import choose_protocol, score_sequence
from mmft_jax import InputError
from mmft_jax.evaluation import PROTOCOLS

TRUTH = "10,10,40,20\n" * 4
HALF_MISSED = "10,10,40,20\n" * 2 + "100,100,40,20\n" * 2
VIDEOS = ("car", "red_car", "Ball")


@pytest.fixture
def root(tmp_path):
    write_files(tmp_path, {f"truth/{name}/groundtruth_rect.txt": TRUTH for name in VIDEOS})
    return tmp_path


def compute_precisions(root, *results, protocol="hot", truth="truth"):
    evaluation = evaluate(root / truth, [root / directory for directory in results], protocol)
    return {name: evaluation.compute_run_means(name, "precision") for name in evaluation.runs}


@pytest.mark.parametrize("pattern", ["{}.txt", "CAT_{}.txt", "vis-{}.TXT", "my tracker_v2_{}.csv", "{0}/{0}_001.txt"])
@pytest.mark.parametrize("row", ["{x}\t{x}\t40\t20\t\r\n", "{x} {x} {r} {x} {r} {b} {x} {b}\n\n", "{x},0;{x};4e1;20\n"])
def test_result_names_and_dialects_have_same_score(root, pattern, row):
    text = "".join(row.format(x=x, r=x + 40, b=x + 20) for x in (10, 10, 100, 100))
    write_files(root, {f"ours/{pattern.format(name.lower())}": text for name in VIDEOS})
    assert compute_precisions(root, "ours") == {"ours": [0.5]}


def test_prefixes_and_directories_name_trackers(root):
    for pattern, text in {"flat/A_{}": HALF_MISSED, "flat/B_{}": TRUTH, "x/r/{}": HALF_MISSED, "y/r/{}": TRUTH}.items():
        write_files(root, {f"{pattern.format(name)}.txt": text for name in VIDEOS})
    assert compute_precisions(root, "flat", "x/r", "y/r") == {"A": [0.5], "B": [1], "x/r": [0.5], "y/r": [1]}


def test_seed_directories_are_runs_of_one_tracker(root):
    for seed, text in enumerate((HALF_MISSED, TRUTH)):
        write_files(root, {f"all/ours/seed-{seed}/{name}.txt": text for name in VIDEOS})
    summary = evaluate(root / "truth", root / "all", "hot").summary()["ours"]
    assert (summary["precision"], summary["spread"]["precision"]) == pytest.approx((0.75, 0.125**0.5))


@pytest.fixture
def results(root):
    write_files(root, {f"ours/T_{name}.txt": TRUTH for name in (*VIDEOS, "other")})
    return root / "ours"


def test_missing_result_raises_input_error(root, results):
    (results / "T_red_car.txt").unlink()
    with pytest.raises(InputError, match=r"T_red_car\.txt is missing"):
        compute_precisions(root, "ours")


@pytest.mark.parametrize("row_count", [3, 5])
def test_wrong_row_count_raises_input_error(root, results, row_count):
    (results / "T_red_car.txt").write_text("1,2,3,4\n" * row_count)
    with pytest.raises(InputError, match=rf"T_red_car\.txt has {row_count} boxes.* has 4"):
        compute_precisions(root, "ours")


def test_unmatched_result_is_noted(root, results):
    assert "T_other.txt" in evaluate(root / "truth", results, "otb").notes[0]


@pytest.mark.parametrize(("protocol", "message"), [(None, "set `protocol`"), ("vot", "`protocol` must be one of")])
def test_undetermined_protocol_raises_input_error(root, results, protocol, message):
    with pytest.raises(InputError, match=message):
        evaluate(root / "truth", results, protocol)


def test_score_sequence_replaces_late_first_frame(tmp_path):
    write_sequence(tmp_path, "nan,nan,nan,nan\n" + "10,10,40,20\n" * 3)
    track = np.array([[np.nan] * 4, [100, 100, 40, 20], [10, 10, 40, 20], [100, 100, 40, 20]])
    result = score_sequence(track, find_sequences(tmp_path)[0], PROTOCOLS["otb"], notes=[])
    assert result.score.precision == pytest.approx(2 / 3)


@pytest.mark.parametrize(("band_count", "expected"), [(3, "otb"), (4, "hot")])
def test_choose_protocol_uses_modality_if_layouts_disagree(tmp_path, band_count, expected):
    write_sequence(tmp_path / "a")
    write_files(tmp_path, {"a/cover.label": "1\n" * 4, "b/groundtruth.txt": TRUTH[:12]})
    np.save(tmp_path / "b/1.npy", np.ones((8, 8, band_count), np.uint8))
    assert choose_protocol(find_sequences(tmp_path)).name == expected


@pytest.mark.parametrize(
    ("files", "protocol"),
    [
        ({"HSI/groundtruth_rect.txt": TRUTH, "RGB/groundtruth_rect.txt": HALF_MISSED}, "hot"),
        ({"groundTruth_v.txt": "1 1 2 2\n" * 4, "groundTruth_i.txt": "10 10 50 30\n" * 4}, "gtot"),
        ({"visible.txt": HALF_MISSED, "infrared.txt": TRUTH, "init.txt": HALF_MISSED}, "rgbt234"),
        ({"visible.txt": TRUTH, "infrared.txt": TRUTH, "init.txt": TRUTH}, "lasher"),
        ({"groundtruth.txt": HALF_MISSED, "cover.label": "8\n8\n0\n0\n"}, "got10k"),
        ({"groundtruth.txt": TRUTH, "full_occlusion.txt": "0,0,0,0"}, "lasot"),
    ],
)
def test_layout_determines_protocol(tmp_path, files, protocol):
    write_files(tmp_path, {f"truth/a/{name}": text for name, text in files.items()} | {"ours/a.txt": TRUTH})
    evaluation = evaluate(tmp_path / "truth", tmp_path / "ours")
    assert (evaluation.protocol.name, evaluation.score("ours").success_75) == (protocol, 1)


@pytest.fixture
def hot_evaluation(tmp_path):
    videos = ("validation/HSI-VIS/ball", "validation/HSI-NIR/ball", "validation/HSI-NIR/cup", "training/HSI-VIS/toy")
    write_files(tmp_path, {f"hot/{video}/groundtruth_rect.txt": TRUTH for video in videos})
    write_files(
        tmp_path, {f"hot/{videos[2]}/{n}.png": "" for n in range(3)} | {f"hot/{videos[1]}/description.txt": "SV, OCC"}
    )
    write_files(tmp_path, {"r/vis-ball.txt": TRUTH, "r/nir-ball.txt": HALF_MISSED, "r/nir-cup.txt": TRUTH[12:]})
    return evaluate(tmp_path / "hot", tmp_path / "r")


def test_hot_results_are_matched_by_sensor(hot_evaluation):
    assert dict(zip(hot_evaluation.sequences, hot_evaluation.compute_sequence_means("r"), strict=True)) == {
        "nir-ball": 0.5,
        "cup": 1,
        "vis-ball": 1,
    }


def test_hot_descriptions_provide_attributes(hot_evaluation):
    assert hot_evaluation.attributes == {"OCC": ["nir-ball"], "SV": ["nir-ball"]}


def test_omitted_split_and_rows_are_noted(hot_evaluation):
    assert re.search(r"training split, such as toy.*cup: 1 annotation row", " ".join(hot_evaluation.notes))


def test_vtuav_scores_every_tenth_frame(tmp_path):
    track = "".join("10,10,40,20\n" if frame % 10 == 0 else "0,0,1,1\n" for frame in range(35))
    write_files(tmp_path, {"vtuav/a/rgb.txt": TRUTH, "vtuav/a/ir.txt": TRUTH, "r/a.txt": track})
    assert compute_precisions(tmp_path, "r", truth="vtuav", protocol=None) == {"r": [1]}


def test_directory_of_text_files_is_ground_truth(tmp_path):
    write_files(tmp_path, {"bare/a.txt": TRUTH})
    assert compute_precisions(tmp_path, "bare", truth="bare") == {"bare": [1]}


@pytest.mark.parametrize(
    "table",
    [
        "sequence,FM,OCC\ncar,1,0\nred_car,1,0\nBall,0,1\n",
        "\ufeffAttributes, 2026;;\r\n\r\nName;FM;OCC;\r\nCAR;x;;\r\n;;;\r\nred_car;TRUE;no;\r\nball;0;1,0;\r\n",
        '\t"FM"\t"OCC"\nother\t1\t1\nBall\t0\t1\ncar\t1\t0\nred_car\t1\t0\n',
    ],
)
def test_attribute_table_dialects_have_same_attributes(root, table):
    write_files(root, {"attributes.csv": table} | {f"ours/{name}.txt": TRUTH for name in VIDEOS})
    assert evaluate(root / "truth", root / "ours", "hot").attributes == {"FM": ["car", "red_car"], "OCC": ["Ball"]}


def test_invalid_attribute_cell_raises_input_error(root, results):
    write_files(root, {"attributes.csv": "sequence,FM\ncar,1\nred_car,2\nBall,0\n"})
    with pytest.raises(InputError, match=r"attributes\.csv, line 3"):
        compute_precisions(root, "ours")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_unlabelled_frames_do_not_affect_scores(tmp_path, protocol):
    """The expected scores are those of a video that consists of the labelled frames 2, 4, 5 and 7."""
    true_rows = ["10,10,40,20", "10,10,40,20", "nan,nan,nan,nan", "20,10,40,20"]
    result_rows = ["90,90,9,9"] * 8
    result_rows[1] = "10,10,40,20"
    result_rows[3] = "15,10,40,20"
    result_rows[6] = "20,14,40,20"
    indices = [1, 3, 4, 6]
    numbered_rows = [f"{index + 1},{row}" for index, row in zip(indices, true_rows, strict=True)]
    write_sequence(tmp_path / "sparse/a", "\n".join(["frame,x,y,w,h", *numbered_rows]), numbers=range(1, 9))
    write_sequence(tmp_path / "dense/a", "\n".join(true_rows))
    files = {
        "sparse/a/cover.label": "0\n8\n0\n8\n0\n0\n8\n0\n",
        "dense/a/cover.label": "8\n8\n0\n8\n",
        "sparse/a/meta_info.ini": "resolution: (200, 200)\n",
        "dense/a/meta_info.ini": "resolution: (200, 200)\n",
        "sparse-results/ours/a.txt": "\n".join(result_rows),
        "dense-results/ours/a.txt": "\n".join(result_rows[index] for index in indices),
    }
    write_files(tmp_path, files)
    actual, expected = (
        evaluate(tmp_path / name, tmp_path / f"{name}-results", protocol).summary() for name in ("sparse", "dense")
    )
    assert actual == expected
    assert actual["ours"]["auc"] > 0.4
