"""The files that `evaluate` writes, for tracker and attribute names with special characters."""

import csv
import io
import json
import re
from contextlib import redirect_stdout
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

TRACKER_NAMES = ("<b>&_%", "=1+1", "_$\\x$[red]")
TABLE_NAMES = ("overall", "comparisons", "attributes", "sequences")


@pytest.fixture(scope="module")
def report(run_cli, clips, tmp_path_factory):
    """Evaluates three trackers whose boxes are 0, 2 and 4 pixels from the ground truth."""
    root = tmp_path_factory.mktemp("evaluate")
    videos = sorted((clips / "hsi/test").glob("generated*"))
    for index, name in enumerate(TRACKER_NAMES):
        (root / name).mkdir()
        for video in videos:
            rows = np.loadtxt(next(video.rglob("groundtruth_rect.txt")))
            np.savetxt(root / name / f"{video.name}.txt", np.add(rows, [2 * index, 0, 0, 0]))
    (root / "a.csv").write_text(f"video,<i>,B,C\n{videos[0].name},1,0,1\n{videos[1].name},0,1,1\n")
    arguments = ("evaluate", "--truth", clips / "hsi", "--attributes", root / "a.csv", "--out", root / "out")
    with redirect_stdout(io.StringIO()) as stdout:
        assert run_cli(*arguments, "--results", *(root / name for name in TRACKER_NAMES)) == 0
    page = (root / "out/report.html").read_text()
    return SimpleNamespace(directory=root / "out", arguments=arguments, stdout=stdout.getvalue(), page=page)


def test_terminal_output_does_not_interpret_markup(report):
    assert TRACKER_NAMES[2] in report.stdout


def test_scores_file_ranks_trackers(report):
    scores = json.loads((report.directory / "scores.json").read_text())
    assert tuple(scores) == TRACKER_NAMES
    assert (scores[TRACKER_NAMES[0]]["auc"], scores[TRACKER_NAMES[0]]["protocol"]) == (1, "hot")


@pytest.mark.parametrize("table", TABLE_NAMES)
def test_csv_table_escapes_formulas(report, table):
    lines = (report.directory / f"tables/{table}.csv").read_text().splitlines()
    cells = [cell for row in csv.reader(lines) for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize("table", TABLE_NAMES)
def test_latex_table_escapes_names(report, table):
    assert r"\textless{}b\textgreater{}\&\_\%" in (report.directory / f"tables/{table}.tex").read_text()


def test_two_sequences_have_no_interval(report):
    texts = [report.stdout, report.page, *(path.read_text() for path in (report.directory / "tables").iterdir())]
    assert not any(re.search(r"95\\?% (from|to)", text) for text in texts)
    assert "No intervals are reported" in report.stdout


def test_html_report_escapes_names(report):
    assert "&lt;b&gt;&amp;_%" in report.page
    assert not re.search("<[bi]>", report.page)


def test_html_report_links_have_targets(report):
    assert set(re.findall(r'href="#(\w+)"', report.page)) <= set(re.findall(r'id="(\w+)"', report.page))


def test_html_report_has_no_external_resources(report):
    assert set(re.findall(r'(?:src|href)="([^#].{9})', report.page)) == {"data:image"}


def test_html_report_draws_every_box_on_each_frame(report):
    assert (report.page.count("<image"), report.page.count("<rect")) == (2 * 6, 2 * 6 * 4)


@pytest.mark.parametrize("plot", ["success", "precision", "normalised-precision", "radar", "attributes/success-i"])
def test_plot_is_written_in_both_formats(report, plot):
    assert cv2.imread(str(report.directory / f"{plot}.png")).std() > 10
    assert (report.directory / f"{plot}.pdf").read_bytes().startswith(b"%PDF")


def test_failed_evaluation_preserves_scores_file(run_cli, report, tmp_path):
    expected = (report.directory / "scores.json").read_text()
    assert run_cli(*report.arguments, "--results", report.directory.parent / TRACKER_NAMES[1], tmp_path / "absent") == 2
    assert (report.directory / "scores.json").read_text() == expected


def test_ambiguous_protocol_error_names_flag(run_cli, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("1,2,3,4\n" * 2)
    assert run_cli("evaluate", "--truth", tmp_path, "--results", tmp_path, "--out", tmp_path / "out") == 2
    assert "set --protocol to" in capsys.readouterr().err
