"""Scoring of a subset of a benchmark's sequences."""

import pytest
from dataset_files import ROW, write_files

from data_pipelines.scoring import evaluate
from mmft_jax import InputError

MISS = "90,90,10,8\n"
RESULTS = {"car": ROW * 2, "red_car": MISS * 2, "Ball": ROW + MISS}


@pytest.fixture
def evaluate_subset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {f"truth/{name}/groundtruth_rect.txt": ROW * 2 for name in RESULTS})
    write_files(tmp_path, {"easy.txt": "ball\r\n\r\nCAR\r\n", "typo.txt": "car\nbal\n", "empty.txt": "\n"})

    def run(sequences, result_names=RESULTS, prefix="", **options):
        write_files(tmp_path, {f"ours/{prefix}{name}.txt": RESULTS[name] for name in result_names})
        return evaluate("truth", "ours", "hot", sequences=sequences, **options)

    return run


@pytest.mark.parametrize(
    ("sequences", "subset_name", "expected_name"),
    [(["car", "ball", "car"], None, None), (["easy.txt"], None, "easy"), ("easy.txt", "day", "day")],
)
def test_summary_scores_and_names_subset(evaluate_subset, sequences, subset_name, expected_name):
    summary = evaluate_subset(sequences, subset_name=subset_name).summary()["ours"]
    assert summary["auc"] == 0.75
    assert summary["subset"] == {"name": expected_name, "sequence_count": 2, "total_count": 3}


def test_selection_of_all_sequences_is_no_subset(evaluate_subset):
    assert evaluate_subset(["easy.txt", "red_car"]).subset is None


@pytest.mark.parametrize("prefix", ["", "T_"])
@pytest.mark.parametrize("result_names", [RESULTS, ["car"]])
def test_unselected_results_have_no_effect(evaluate_subset, prefix, result_names):
    evaluation = evaluate_subset(["car"], result_names, prefix)
    assert {tracker: evaluation.score(tracker).auc for tracker in evaluation.runs} == {"ours": 1}
    assert not any("Not scored" in note for note in evaluation.notes)


def test_result_of_unselected_sequence_does_not_replace_missing_one(evaluate_subset):
    with pytest.raises(InputError, match=r"ours/car\.txt is missing"):
        evaluate_subset(["car"], ["red_car"])


def test_attributes_cover_only_subset(evaluate_subset, tmp_path):
    write_files(tmp_path, {"attributes.csv": "sequence,FM,OCC\ncar,1,0\nred_car,1,1\n"})
    assert evaluate_subset(["car"]).attributes == {"FM": ["car"]}


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        (["bal"], "'bal' is neither a file nor .* such as Ball"),
        (["typo.txt"], r"typo\.txt lists 'bal'"),
        (["empty.txt"], "names no sequence"),
        (None, "`subset_name` requires `sequences`"),
    ],
)
def test_invalid_selection_raises_input_error(evaluate_subset, sequences, message):
    with pytest.raises(InputError, match=message):
        evaluate_subset(sequences, subset_name="day")
