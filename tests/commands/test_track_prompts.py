"""`track` starts from points, masks and prompts files, and writes masks under the rules of the result store."""

import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from colour_tracker import FRAME_COUNT, ColourTracker, draw_labels, get_box, write_frames

import mmft_jax
from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.io.annotations import read_boxes
from data_pipelines.io.mask_files import write_label_map
from data_pipelines.scoring import evaluate
from experiments.reports.overlay_rendering import GREEN, OverlayRenderer
from experiments.tracking import result_store, runner

INDICES = range(FRAME_COUNT)
RED_BOX = "--box=4,4,12,10"
GREEN_BOX = "--box=4,24,12,10"
ABSENT = [np.nan] * 4


@pytest.fixture
def run_track(run_cli, tmp_path, monkeypatch, capsys):
    """Runs `track` with `ColourTracker` in a directory that has the sequence `clip`."""
    write_frames(tmp_path / "clip")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mmft_jax, "load", lambda *_, **__: (ColourTracker(), {}))

    def run(*arguments, status=0, source="clip", out="out"):
        assert run_cli("track", source, *arguments, "--out", out) == status
        return "".join(capsys.readouterr())

    return run


def write_prompts(*rows):
    Path("prompts.csv").write_text("\n".join(["frame,target,x,y,w,h", *(",".join(map(str, row)) for row in rows)]))
    return "--prompts=prompts.csv"


def write_annotation(colour, **numbers):
    np.savetxt("clip/groundtruth.txt", [get_box(colour, index) for index in INDICES], delimiter=",")
    write_mask(0, **numbers)


def write_mask(index, **numbers):
    Path("clip/masks").mkdir(exist_ok=True)
    write_label_map(Path(f"clip/masks/{index + 1:03d}.png"), draw_labels(index, **numbers))


def read_masks():
    return np.stack([PIL.Image.open(path) for path in sorted(Path("out/masks/clip").iterdir())])


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_masks_have_each_targets_number_in_every_frame(run_track):
    run_track(GREEN_BOX, "--point=10,9", "--masks")
    assert min(Path("out/masks/clip").iterdir()).name == "000001.png"
    np.testing.assert_array_equal(read_masks(), [draw_labels(index, green=1, red=2) for index in INDICES])
    assert read_boxes(Path("out/clip-2.txt")).tolist() == [get_box("red", index) for index in INDICES]


def test_mask_file_starts_its_targets_and_is_the_first_mask(run_track):
    first_labels = draw_labels(0, red=2, green=5)
    first_labels[6, 12] = 0
    write_label_map(Path("first.png"), first_labels)
    run_track("--first-mask=first.png", "--masks")
    np.testing.assert_array_equal(read_masks()[:2], [first_labels, draw_labels(1, red=2, green=5)])
    assert read_boxes(Path("out/clip-5.txt"))[0].tolist() == get_box("green", 0)


def test_annotated_sequence_starts_from_the_mask_of_its_box(run_track):
    write_annotation("green", red=1, green=2)
    output = run_track("--masks", "--submission=got10k")
    np.testing.assert_array_equal(read_masks()[-1], draw_labels(FRAME_COUNT - 1, green=2))
    assert "from a mask" in output
    assert "AUC" in output
    assert not Path("out/submission").exists()


@pytest.mark.parametrize("options", [[], ["--masks", "--first-mask=none"]])
def test_annotated_sequence_otherwise_starts_from_its_box(run_track, options):
    write_annotation("green", red=1)
    run_track(*options)
    assert read_boxes(Path("out/clip.txt"))[-1].tolist() == get_box("green", FRAME_COUNT - 1)


def test_sequence_without_boxes_starts_at_its_first_non_empty_mask(run_track):
    write_mask(1)
    write_mask(2, red=1)
    run_track()
    np.testing.assert_array_equal(read_boxes(Path("out/clip.txt"))[:3], [ABSENT, ABSENT, get_box("red", 2)])


def test_davis_sequence_starts_every_object_of_its_first_annotation(run_track):
    write_mask(0, red=1, green=2)
    shutil.move("clip/masks", "DAVIS/Annotations/480p/clip")
    shutil.move("clip", "DAVIS/JPEGImages/480p/clip")
    run_track("--masks", source="DAVIS/JPEGImages/480p")
    np.testing.assert_array_equal(read_masks()[-1], draw_labels(FRAME_COUNT - 1, red=1, green=2))


@pytest.mark.parametrize("batch_size", [1, 2])
def test_prompts_start_targets_in_different_frames(run_track, batch_size):
    run_track(write_prompts([4, 1, *get_box("red", 3)], [2, 3, 12, 29, "", ""]), "--masks", "--batch", batch_size)
    expected = [ABSENT] * 3 + [get_box("red", index) for index in INDICES[3:]]
    np.testing.assert_array_equal(read_boxes(Path("out/clip-1.txt")), expected)
    expected_masks = [draw_labels(index, red=int(index >= 3), green=3 * (index >= 1)) for index in INDICES]
    np.testing.assert_array_equal(read_masks(), expected_masks)


def test_correction_moves_the_track_and_keeps_its_state(run_track):
    run_track(RED_BOX, write_prompts([3, 1, 11, 25, 10, 9]))
    expected = [get_box("red", 1), [11, 25, 10, 9], get_box("green", 3)]
    assert read_boxes(Path("out/clip.txt"))[1:4].tolist() == expected
    scores = np.loadtxt("out/confidence/clip.csv", delimiter=",", skiprows=1)[:, 1]
    assert scores.tolist() == [1, 0.5, 1, 0.6, 0.6, 0.6]


def test_overlapping_masks_go_to_the_higher_score(run_track):
    run_track(RED_BOX, RED_BOX, write_prompts([2, 1, *get_box("red", 1)]), "--masks")
    np.testing.assert_array_equal(read_masks()[-1], draw_labels(FRAME_COUNT - 1, red=1))


def test_damaged_frames_have_empty_masks(run_track):
    for name in ("001", "004"):
        Path(f"clip/{name}.png").write_bytes(b"damaged")
    run_track(write_prompts([2, 1, *get_box("red", 1)]), "--masks", "--overlay")
    assert read_masks().any(axis=(1, 2)).tolist() == [False, True, True, False, True, True]


def test_prompt_on_a_damaged_frame_is_refused(run_track):
    Path("clip/004.png").write_bytes(b"damaged")
    assert "line 2: move this prompt" in run_track(RED_BOX, write_prompts([4, 1, 1, 1, 5, 5]), status=2)


def test_overlay_tints_exactly_the_mask(run_track, monkeypatch):
    images = []
    render_overlay = OverlayRenderer.render_overlay

    def render_without_marks(renderer, frame, _marks, caption, masks):
        images.append([render_overlay(renderer, frame, [], caption, False, drawn)[:40] for drawn in ([], masks)])
        return images[-1][1]

    monkeypatch.setattr(OverlayRenderer, "render_overlay", render_without_marks)
    run_track(RED_BOX, "--masks", "--overlay")
    plain, tinted = images[-1]
    mask = draw_labels(FRAME_COUNT - 1, red=1)[..., None]
    np.testing.assert_allclose(tinted, np.where(mask, 0.6 * plain + 0.4 * np.array(GREEN), plain), atol=0.5)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ([], [], "mmft annotate"),
        (["--point=1,2,3"], [], "--point takes two numbers"),
        (["--point=48,2"], [], "outside the 48×40 frame"),
        (["--first-mask=missing.png"], [], "cannot read the mask missing.png"),
        (["--first-mask=small.png"], [], "small.png: the mask is 3×2, but the frames are 48×40"),
        (["--first-mask=empty.png"], [], "empty.png is empty"),
        (["--first-mask=small.png", RED_BOX], [], "excludes --box"),
        (["--prompts=missing.csv"], [], "missing.csv is not a file"),
        ([RED_BOX], [[1, 1, 1, 1, 5, 5]], "line 2: target 1 already has another prompt in frame 1, from --box"),
        ([RED_BOX], [[7, 1, 1, 1, 5, 5]], "line 2: frame 7 is after the last frame"),
        ([RED_BOX], [[6, 1, 90, 1, 5, 5]], "line 2: the box [90.0, 1.0, 5.0, 5.0] lies outside"),
        ([RED_BOX], [[2, 1, 1, 1, "", ""]], "line 2: a point can only start"),
        (["--frames=2"], [[3, 1, 1, 1, 5, 5]], "tracking ends at --frames 2"),
    ],
)
def test_invalid_prompt_is_refused_before_the_model_loads(run_track, monkeypatch, options, rows, message):
    monkeypatch.setattr(mmft_jax, "load", None)
    write_label_map(Path("small.png"), np.ones((2, 3), np.uint8))
    write_label_map(Path("empty.png"), draw_labels(0))
    assert message in run_track(*options, *([write_prompts(*rows)] if rows else []), status=2)
    assert not Path("out").exists()


@pytest.mark.parametrize("options", [[RED_BOX, "--masks"], ["--point=10,9"]])
def test_model_without_masks_is_refused(run_track, monkeypatch, options):
    monkeypatch.setattr(ColourTracker, "predicts_masks", False)
    assert "needs a model that segments" in run_track(*options, status=2)


def test_result_is_finished_until_a_prompt_changes(run_track):
    start = [1, 1, *get_box("red", 0)]
    correction = get_box("green", 2)
    run_track(write_prompts(start, [3, 1, *correction]), "--masks")
    assert "finished before" in run_track(write_prompts([3, 1, *correction], start), "--masks")
    for rows in ([start, [4, 1, *correction]], [start], [[1, 2, *start[2:]]]):
        assert "finished before" not in run_track(write_prompts(*rows), "--masks")
    np.testing.assert_array_equal(read_masks()[-1], draw_labels(FRAME_COUNT - 1, red=2))


def test_missing_masks_are_tracked_again(run_track):
    run_track("--point=10,9")
    run_track("--point=10,9", "--masks")
    shutil.rmtree("out/masks/clip")
    run_track("--point=10,9", "--masks")
    assert len(read_masks()) == FRAME_COUNT


@pytest.mark.parametrize("option", ["--point=10,29", "--first-mask=first.png"])
def test_result_of_another_prompt_is_replaced_only_with_again(run_track, option):
    write_label_map(Path("first.png"), draw_labels(0, green=1))
    run_track("--point=10,9")
    assert "another target" in run_track(option, status=2)
    run_track(option, "--again")
    assert "finished before" in run_track(option)


def test_masks_of_other_targets_are_replaced_only_with_again(run_track):
    run_track(write_prompts([1, 2, *get_box("red", 0)], [1, 3, *get_box("green", 0)]), "--masks")
    assert "masks of another target" in run_track(RED_BOX, "--masks", status=2)
    assert "clip-3.txt is from an earlier run" in run_track(RED_BOX, "--masks", "--again")
    assert read_masks().max() == 1


def test_shorter_result_leaves_no_surplus_mask(run_track):
    run_track(RED_BOX, "--masks")
    run_track(RED_BOX, "--masks", "--frames=2")
    assert len(read_masks()) == 2


def test_masks_of_an_earlier_result_are_kept_and_reported(run_track):
    run_track(RED_BOX, "--masks")
    assert "masks/clip is from an earlier run" in run_track(RED_BOX, "--frames=2")
    assert len(read_masks()) == FRAME_COUNT
    run_track(RED_BOX, "--masks", "--frames=2")
    assert len(read_masks()) == 2


def test_evaluate_scores_the_masks_unless_they_are_stale(run_track):
    write_annotation("green", green=1)
    for index in INDICES:
        write_mask(index, green=1)
    run_track("--masks")
    assert evaluate("clip", ["out"]).score_masks("out").j_mean == 1
    run_track()
    with pytest.raises(mmft_jax.InputError, match="earlier run than the boxes"):
        evaluate("clip", ["out"])


def test_edited_mask_is_replaced_only_with_again(run_track):
    run_track(RED_BOX, "--masks")
    write_label_map(Path("out/masks/clip/000002.png"), draw_labels(1))
    assert "was edited" in run_track(RED_BOX, "--masks", status=2)
    run_track(RED_BOX, "--masks", "--again")
    assert read_masks()[1].any()


@pytest.mark.parametrize(
    ("has_own_masks", "name"), [(False, "000001.png"), (True, "notes.txt"), (True, f"00000{FRAME_COUNT + 1}.png")]
)
def test_foreign_file_among_the_masks_is_never_replaced(run_track, has_own_masks, name):
    run_track(RED_BOX, *["--masks"] * has_own_masks)
    Path("out/masks/clip").mkdir(parents=True, exist_ok=True)
    Path("out/masks/clip", name).write_text("a user's file")
    before = read_files()
    assert "not written by track" in run_track(RED_BOX, "--masks", "--again", status=2)
    assert read_files() == before


def test_first_mask_among_the_outputs_is_not_replaced(run_track):
    run_track(RED_BOX, "--masks")
    assert "is an input" in run_track("--first-mask=out/masks/clip/000001.png", "--masks", "--again", status=2)


@pytest.mark.parametrize("stage", ["tracking", "moving-files", "between-renames"])
def test_interrupted_run_keeps_the_earlier_masks_and_resumes(run_track, monkeypatch, stage):
    run_track(RED_BOX, "--masks", "--frames=2")
    rename = Path.rename

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        if stage == "between-renames":
            patch.setattr(Path, "rename", lambda path, to: interrupt() if path.name == "new" else rename(path, to))
        else:
            patch.setattr(
                *((runner, "Outcome") if stage == "tracking" else (result_store, "replace_directory")), interrupt
            )
        run_track(RED_BOX, "--masks", status=130)
    assert len(read_masks()) == 2
    assert "finished before" not in run_track(RED_BOX, "--masks")
    assert len(read_masks()) == FRAME_COUNT


def test_written_masks_are_not_discovered_as_sequences(run_track):
    run_track(RED_BOX, "--masks")
    assert [sequence.path.name for sequence in find_sequences(".")] == ["clip"]
