"""Published results under each protocol, and the `got10k` package on the same boxes."""

from types import SimpleNamespace

import numpy as np
import pytest

from data_pipelines.scoring import evaluate

PUBLISHED_SCORES = {
    "hot2020": {
        "BAE-Net": (0.6062, 0.8778),
        "SST-Net": (0.6230, 0.9161),
        "SEE-Net": (0.6657, 0.9327),
        "SPIRIT": (0.6790, 0.9246),
        "ProFiT": (0.7585, 0.9713),
    },
    "gtot": {"CAT": (0.7166, 0.8885), "DFAT": (0.7227, 0.8930)},
    "rgbt234": {"DFAT": (0.5545, 0.7608)},
    "lasher": {"CAT": (0.3135, 0.4501, 0.3946)},
}
# In percent: precision and AUC from the RGB-thermal paper's Tables 1 and 2, and AUC alone on HOT.
ATTRIBUTES = {
    ("gtot", "CAT"): "OCC 89.9 69.2, LSV 85.0 67.9, FM 83.9 65.4, LI 89.2 72.3, TC 89.9 71.0, SO 94.7 69.9, "
    "DEF 92.5 75.5",
    ("gtot", "DFAT"): "OCC 86.3 68.7, LSV 92.4 75.0, FM 89.1 74.0, LI 92.2 74.1, TC 89.1 70.7, SO 94.4 71.9, "
    "DEF 91.9 73.5",
    ("rgbt234", "DFAT"): "BC 71.9 47.8, CM 74.2 54.7, DEF 76.0 57.6, FM 65.4 46.2, HO 63.9 45.5, LI 78.3 56.2, "
    "LR 75.2 51.5, MB 68.6 50.2, NO 93.3 69.6, PO 80.7 59.2, SV 77.4 57.5, TC 67.5 49.4",
    ("hot2020", "BAE-Net"): "DEF 67.9, FM 60.7, IPR 69.9, MB 59.4, OCC 55.5, OV 51.6, BC 65.12, IV 52.48, LR 48.93, "
    "OPR 70.13, SV 60.41",
}


@pytest.mark.parametrize("benchmark", PUBLISHED_SCORES)
def test_scores_match_published_tables(reference_data_directory, benchmark):
    root = reference_data_directory / "benchmarks" / benchmark
    evaluation = evaluate(root / "truth", root / "results", "hot" if benchmark == "hot2020" else None)
    assert benchmark.startswith(evaluation.protocol.name)
    assert any("orangeman1" in note for note in evaluation.notes) == (benchmark == "rgbt234")
    summary = evaluation.summary()
    assert set(summary) == set(PUBLISHED_SCORES[benchmark])
    for tracker, published in PUBLISHED_SCORES[benchmark].items():
        assert [summary[tracker][measure] for measure in evaluation.measures] == pytest.approx(published, abs=1e-4)
        for name, *numbers in map(str.split, filter(None, ATTRIBUTES.get((benchmark, tracker), "").split(","))):
            scores = summary[tracker]["attributes"][name]
            actual = [100 * scores["precision"], 100 * scores["auc"]][-len(numbers) :]
            assert actual == pytest.approx(list(map(float, numbers)), abs=0.1), name


def sample_boxes(rng, frame_count):
    """Whole-pixel boxes, so that thresholds are met exactly, of which some overhang a 100×80 frame."""
    truth = np.hstack([rng.integers(-10, 70, (frame_count, 2)), rng.integers(14, 50, (frame_count, 2))])
    return truth, truth + rng.integers(-12, 13, truth.shape) * (rng.random((frame_count, 1)) < 0.8)


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, fmt="%g", delimiter=",")


def test_got10k_agrees_with_its_package(tmp_path, monkeypatch):
    experiments = pytest.importorskip("got10k.experiments", reason="needs the oracle extra")
    rng = np.random.default_rng(0)
    names = ["a", "b", "c"]
    for name, frame_count in zip(names, (30, 90, 200), strict=True):
        truth, track = sample_boxes(rng, frame_count)
        directory = tmp_path / "data/val" / name
        write_rows(directory / "groundtruth.txt", truth)
        for label, value_count in (("cover", 9), ("absence", 1), ("cut_by_image", 2)):
            write_rows(directory / f"{label}.label", rng.integers(0, value_count, frame_count))
        (directory / "meta_info.ini").write_text("[METAINFO]\nresolution: (100, 80)")
        for index in range(frame_count):
            (directory / f"{index + 1:08}.jpg").touch()
        write_rows(tmp_path / f"results/GOT-10k/ours/{name}/{name}_001.txt", track)
        write_rows(tmp_path / f"results/GOT-10k/ours/{name}/{name}_002.txt", track + 1)
        write_rows(tmp_path / f"results/GOT-10k/ours/{name}/{name}_time.txt", np.ones(frame_count))
    (tmp_path / "data/val/list.txt").write_text("\n".join(names))
    monkeypatch.setattr(experiments.ExperimentGOT10k, "plot_curves", lambda *_: None)
    oracle = experiments.ExperimentGOT10k(str(tmp_path / "data"), "val", tmp_path / "results", tmp_path / "reports")
    expected = oracle.report(["ours"])["ours"]["overall"]
    actual = evaluate(tmp_path / "data", tmp_path / "results/GOT-10k/ours").score("ours")
    assert (actual.auc, actual.success_50, actual.success_75) == pytest.approx(
        (expected["ao"], expected["sr"], expected["succ_curve"][75])
    )
    np.testing.assert_allclose(actual.success_curve, expected["succ_curve"], atol=1e-12)


def test_otb_agrees_with_the_got10k_package(tmp_path):
    experiments = pytest.importorskip("got10k.experiments", reason="needs the oracle extra")

    class Videos(list):
        seq_names = ("a", "b")

    rng = np.random.default_rng(1)
    videos = Videos()
    for name, frame_count in zip(videos.seq_names, (40, 300), strict=True):
        truth, track = sample_boxes(rng, frame_count)
        truth[-1] = 0  # as in OTB's Board
        write_rows(tmp_path / "truth" / name / "groundtruth_rect.txt", truth)
        write_rows(tmp_path / "ours" / f"{name}.txt", track)
        videos.append((None, truth.astype(float)))
    experiment_class = experiments.ExperimentOTB  # constructing it would download the videos
    oracle = SimpleNamespace(dataset=videos, result_dir=tmp_path, report_dir=tmp_path, nbins_iou=21, nbins_ce=51)
    oracle.plot_curves = lambda _: None
    oracle._calc_metrics = experiment_class._calc_metrics.__get__(oracle)
    oracle._calc_curves = experiment_class._calc_curves.__get__(oracle)
    expected = experiment_class.report(oracle, ["ours"])["ours"]["overall"]
    actual = evaluate(tmp_path / "truth", tmp_path / "ours", "otb").score("ours")
    assert (actual.auc, actual.precision) == pytest.approx((expected["success_score"], expected["precision_score"]))
    np.testing.assert_allclose(actual.success_curve, expected["success_curve"], atol=1e-12)
    np.testing.assert_allclose(actual.precision_curve, expected["precision_curve"], atol=1e-12)
