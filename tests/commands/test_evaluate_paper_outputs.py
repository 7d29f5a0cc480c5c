"""The subset labels, bold values, plots and videos of `evaluate`."""

import csv
import io
import re
from types import SimpleNamespace

import av
import numpy as np
import PIL.ImageDraw
import pytest
from dataset_files import write_files, write_frames, write_sequence
from matplotlib.figure import Figure
from rich.console import Console

from experiments.common import cli
from experiments.reports.table import Table

LABEL = "Subset day: 2 of 3 sequences"
TRUTH = "40,20,80,40\n"
# On `a`, `near` has IoU 0.6 and centre error 20 px, and `far` has IoU 0. On `b`, they have IoU 0.6 and 1.
RESULTS = {"near/a": "60,20,80,40\n", "near/b": "60,20,80,40\n", "far/a": "200,100,80,40\n", "far/b": TRUTH}


@pytest.fixture(scope="module")
def report(run_cli, tmp_path_factory):
    """Runs `evaluate`, and records each figure's axes instead of rendering them."""
    root = tmp_path_factory.mktemp("paper")
    for name in "abc":
        write_sequence(root / "truth" / name, TRUTH * 4, image=np.zeros((160, 320, 3), np.uint8))
        write_frames(root / "truth" / name / "masks", image=np.full((8, 8), 255, np.uint8))
    write_files(root, {"truth/a/groundtruth.txt": f"frame,x,y,w,h\n1,{TRUTH}3,{TRUTH}"})  # 2 and 4 are unlabelled
    write_files(root, {f"results/{name}.txt": row * 4 for name, row in RESULTS.items()})
    for name in "ab":
        write_frames(root / "results/near/masks" / name, image=np.eye(8, dtype=np.uint8))
    write_files(root, {"attributes.csv": "sequence,../x.y,X y\na,1,0\nb,0,1\n", "day.txt": "a\nb\n"})
    axes_by_title = {}
    video_texts = set()

    def record_figure(figure, path, **options):
        axes_by_title[figure.axes[0].get_title()] = figure.axes[0]
        path.touch()

    terminal = io.StringIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setattr(Figure, "savefig", record_figure)
        patch.setattr(PIL.ImageDraw.ImageDraw, "text", lambda draw, xy, text, *_, **__: video_texts.add(text))
        patch.setattr(cli, "console", Console(file=terminal, color_system="standard", highlight=False, soft_wrap=True))
        command = "evaluate --truth truth --results results --protocol hot --sequences day.txt --videos a --out out"
        assert run_cli(*command.split()) == 0
    return SimpleNamespace(
        directory=root / "out", terminal=terminal.getvalue(), axes_by_title=axes_by_title, video_texts=video_texts
    )


def test_every_table_has_subset_label(report):
    paths = list((report.directory / "tables").iterdir())
    assert len(paths) == 12
    for path in paths:
        assert LABEL in re.sub("(?m)^%.*", "", path.read_text()), path  # a LaTeX comment is not typeset
    assert report.terminal.count(LABEL) == 4
    assert f"{LABEL}</h1>" in (report.directory / "report.html").read_text()


def test_every_plot_has_subset_label(report):
    assert len(report.axes_by_title) == len(list(report.directory.rglob("*.png"))) == 6
    assert all(title.endswith(LABEL) for title in report.axes_by_title)


@pytest.mark.parametrize(("suffix", "pattern"), [("md", r"\*\*(.+?)\*\*"), ("tex", r"\\textbf\{(.+?)\}")])
@pytest.mark.parametrize(
    ("table", "expected"), [("overall", "0.600 0.500"), ("sequences", "0.600 0.000 0.000 1.000 1.000")]
)
def test_best_values_are_bold_in_table_file(report, suffix, pattern, table, expected):
    assert re.findall(pattern, (report.directory / f"tables/{table}.{suffix}").read_text()) == expected.split()


def test_best_values_are_bold_in_terminal_and_html(report):
    assert re.findall(r"\x1b\[1m *(\d\.\d+)", report.terminal)[-2:] == ["0.600", "0.500"]
    assert re.findall("<strong>(.+?)<", (report.directory / "report.html").read_text())[:2] == ["0.600", "0.500"]


def test_values_equal_as_displayed_are_all_bold():
    table = Table("title", ["AUC"], [[0.5004], [0.4996], [0.499], [None]]).compare_rows(["AUC"])
    assert table.bold_cells == {(0, 0), (1, 0)}


def test_markdown_escapes_markup():
    assert r"\*\_a_b\<\|" in Table("title", ["Tracker"], [["*_a_b<|"]]).format_markdown()


def test_overall_table_has_mask_scores_of_trackers_with_masks(report):
    rows = csv.DictReader((report.directory / "tables/overall.csv").read_text().splitlines())
    assert {row["Tracker"]: row["J"] for row in rows} == {"near": "0.125", "far": ""}


def test_attribute_plot_ranks_its_sequences_and_keeps_colours(report):
    legend = report.axes_by_title[f"Success: X y (1 sequence)\n{LABEL}"].get_legend()
    overall_legend = report.axes_by_title[f"Success\n{LABEL}"].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["far [1.000]", "near [0.600]"]
    assert legend.get_lines()[0].get_color() == overall_legend.get_lines()[1].get_color()


def test_attribute_plots_have_distinct_file_names(report):
    names = {path.name for path in (report.directory / "attributes").glob("*.pdf")}
    assert names == {"success-x-y.pdf", "success-X-y-2.pdf"}


def test_normalised_precision_plot_steps_at_normalised_error(report):
    _, near_line, _ = report.axes_by_title[f"Normalised precision\n{LABEL}"].get_lines()
    np.testing.assert_array_equal(near_line.get_ydata(), near_line.get_xdata() >= 20 / 80)


def test_video_has_each_box_in_its_plot_colour(report):
    with av.open(report.directory / "videos/a.mp4") as container:
        images = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(images) == 4
    # Frames are enlarged by 2. The points lie on the right edges of the trackers' boxes.
    np.testing.assert_allclose([images[-1][80, 280], images[-1][240, 560]], [[213, 94, 0], [0, 114, 178]], atol=60)


def test_video_legend_has_overlaps_and_subset_label(report):
    assert {"near [0.60]", "far [0.00]", LABEL} <= report.video_texts


def test_video_without_frames_is_input_error(run_cli, tmp_path, capsys):
    write_files(tmp_path, {"a.txt": TRUTH * 2})
    arguments = "--truth", tmp_path, "--results", tmp_path, "--out", tmp_path / "out"
    assert run_cli("evaluate", *arguments, "--protocol", "otb", "--videos", "all") == 2
    assert "--videos requires frames" in capsys.readouterr().err
