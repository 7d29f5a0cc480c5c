"""The long-term protocol on result and confidence files."""

import json

import pytest
from dataset_files import write_files

from data_pipelines.scoring import evaluate
from mmft_jax.errors import InputError

BOX = "0,0,10,10\n"
HALF_BOX = "0,0,5,10\n"
ABSENT = "nan,nan,nan,nan\n"
TRUTH = BOX * 3 + ABSENT * 2 + BOX
RESULT = BOX * 2 + HALF_BOX + BOX * 3
CONFIDENCE = "frame,score,lost\n1,1,0\n2,0.9,0\n3,0.6,0\n4,0.2,0\n5,0.95,1\n6,0.95,1\n"
FILES = {"truth/a.txt": TRUTH, "ours/a.txt": RESULT, "ours/confidence/a.csv": CONFIDENCE}
# At the threshold 0.6, two predictions have a total IoU of 1.5, and three frames after the first have a target.
EXPECTED = (0.6, 0.75, 0.5, 0.6, 0.5)


def evaluate_files(root, files):
    write_files(root, files)
    return evaluate(root / "truth", root / "ours", "long-term")


def test_command_reports_manual_counts(run_cli, tmp_path, capsys):
    write_files(tmp_path, FILES)
    arguments = "--truth", tmp_path / "truth", "--results", tmp_path / "ours", "--out", tmp_path / "out"
    assert run_cli("evaluate", *arguments, "--protocol", "long-term") == 0
    scores = json.loads((tmp_path / "out/scores.json").read_text())["ours"]
    keys = "f_score", "tracking_precision", "tracking_recall", "confidence_threshold", "absent_flagged"
    assert [scores[key] for key in keys] == pytest.approx(EXPECTED)
    assert "F-score" in capsys.readouterr().out
    assert "The precision-recall plot" in (tmp_path / "out/report.html").read_text()


def test_rows_up_to_late_start_are_excluded(tmp_path):
    files = {
        "truth/a.txt": ABSENT + TRUTH,
        "ours/a.txt": ABSENT + RESULT,
        "ours/confidence/a.csv": CONFIDENCE.replace("lost\n", "lost\n0,0,1\n"),
    }
    assert evaluate_files(tmp_path, files).long_term_scores["ours"][:5] == pytest.approx(EXPECTED)


def test_vot_result_and_confidence_files_are_read(tmp_path):
    files = {
        "truth/a.txt": TRUTH,
        "ours/a/a_001.txt": "1\n" + BOX + HALF_BOX + BOX + "0\n0\n",
        "ours/a/a_001_confidence.value": "\n0.9\n0.6\n0.2\n0.9\n0.9\n",
    }
    assert evaluate_files(tmp_path, files).long_term_scores["ours"][:5] == pytest.approx(EXPECTED)


def test_boxes_without_confidence_files_have_confidence_one(tmp_path):
    evaluation = evaluate_files(tmp_path, {"truth/a.txt": TRUTH, "ours/a.txt": RESULT})
    assert evaluation.long_term_scores["ours"][1:5] == pytest.approx((2.5 / 5, 2.5 / 3, 1, 0))
    assert any("no confidence files" in note for note in evaluation.notes)


def test_visibility_labels_mark_absence(tmp_path):
    files = {name: text for name, text in FILES.items() if name != "truth/a.txt"}
    files |= {"truth/a/groundtruth.txt": BOX * 6, "truth/a/out_of_view.txt": "0,0,0,1,1,0"}
    assert evaluate_files(tmp_path, files).long_term_scores["ours"][:5] == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ours/confidence/a.csv": CONFIDENCE + "7,1,0\n"}, r"a\.csv has 7 confidence values"),
        ({"ours/confidence/a.csv": CONFIDENCE.replace("0.6,0", "0.6")}, r"a\.csv must have the header"),
        ({"ours/confidence/a.csv": CONFIDENCE.replace("score", "value")}, r"a\.csv must have the header"),
        ({"truth/b.txt": TRUTH, "ours/b.txt": RESULT}, r"b\.txt has no confidence file"),
    ],
)
def test_invalid_confidence_file_raises_input_error(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        evaluate_files(tmp_path, FILES | changes)
