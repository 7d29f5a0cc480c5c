"""`demo`, run from a wheel outside the checkout."""

import json
import zipfile

import cv2
import pytest
from conftest import ROOT

from data_pipelines.datasets.discovery import find_sequences

SMALL_DEMO = ("--steps", 3, "--clips", 1)


@pytest.fixture(scope="module")
def demo_directory(run_python, tmp_path_factory):
    root = tmp_path_factory.mktemp("wheel")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        run_python("-m", "hatchling", "build", "--target", "wheel", "--directory", root)
        zipfile.ZipFile(next(root.glob("*.whl"))).extractall(root / "site")
        patch.chdir(root / "site")
        assert run_python("-c", "import mmft_jax; print(mmft_jax.__file__)").startswith(str(root))
        assert "generated data" in run_python("-m", "experiments.demo", "--out", root / "demo", *SMALL_DEMO)
    return root / "demo"


def test_scores_list_three_trackers(demo_directory):
    scores = json.loads((demo_directory / "scores.json").read_text())
    assert list(scores) == ["false-colour", "step-1", "step-2"]
    assert all(0.1 < row["auc"] < 1 and 0.1 < row["precision"] <= 1 for row in scores.values())


def test_markdown_table_has_the_scores(demo_directory):
    scores = json.loads((demo_directory / "scores.json").read_text())
    assert (demo_directory / "scores.md").read_text().splitlines() == [
        "Scores on generated data: 1 unseen clips, seed 0, hot protocol.",
        "",
        "| Tracker      |   AUC | Precision |",
        "|--------------|------:|----------:|",
        *(f"| {name:<12} | {row['auc']:.3f} | {row['precision']:>9.3f} |" for name, row in scores.items()),
    ]


def test_success_plot_is_not_blank(demo_directory):
    assert cv2.imread(str(demo_directory / "success.png")).std() > 10


def test_overlay_has_every_frame(demo_directory):
    frame_count = cv2.VideoCapture(str(demo_directory / "overlay.mp4")).get(cv2.CAP_PROP_FRAME_COUNT)
    assert frame_count == len(find_sequences(demo_directory / "hsi/test")[0])


def test_directory_of_other_settings_is_refused(run_cli, demo_directory):
    assert run_cli("demo", "--out", demo_directory, *SMALL_DEMO, "--seed", 1) == 2
