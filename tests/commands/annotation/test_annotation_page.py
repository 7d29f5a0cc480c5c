"""The page in Chromium, and the server's access checks."""

# ruff: noqa: F811  (the fixtures are imported)
import shutil
import threading
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from annotation_fixtures import (  # noqa: F401
    FRAME_COUNT,
    HEIGHT,
    LOST_INDEX,
    UNCERTAIN_INDEX,
    WIDTH,
    fake_model,
    open_workspace,
    write_frames,
)
from playwright.sync_api import expect, sync_playwright

from data_pipelines.io.label_files import Label, read_label_file
from experiments.annotation.app import create_app
from experiments.annotation.server import HOST, create_server, open_socket
from mmft_jax import InputError

TOKEN = "0123abcd"
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
READ_CENTRE_PIXEL = "c => [...c.getContext('2d').getImageData(c.width / 2 + 9, c.height / 2 + 9, 1, 1).data]"

expect.set_options(timeout=30_000)


@pytest.fixture
def serve_input(open_workspace):
    """Serves `open_workspace(*arguments)` in a thread, and returns the page's address."""
    with ExitStack() as stack:

        def serve(*arguments):
            listener = stack.enter_context(open_socket(0))
            server = create_server(create_app(open_workspace(*arguments), TOKEN))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://{HOST}:{listener.getsockname()[1]}/{TOKEN}/"

        yield serve


@pytest.fixture(scope="module")
def browser_page():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield browser.new_page(viewport={"width": 1000, "height": 640})
        browser.close()


@pytest.fixture
def page(browser_page, serve_input):
    """Fails the test if a script raises. It leaves the page before the server stops."""
    errors = []

    def record_error(error):
        errors.append(error)

    browser_page.on("pageerror", record_error)
    yield browser_page
    browser_page.goto("about:blank")
    browser_page.remove_listener("pageerror", record_error)
    assert not errors


def expect_frame(page, index):
    expect(page.locator("#viewer")).to_have_attribute("data-index", str(index))


def open_page(page, address):
    page.goto(address)
    expect_frame(page, 0)


def locate_pixel(page, x, y):
    """Returns the window coordinates of a point in the frame, which is fitted to the canvas and centred."""
    canvas = page.locator("#viewer").bounding_box()
    scale = min(canvas["width"] / WIDTH, canvas["height"] / HEIGHT)
    return (
        canvas["x"] + canvas["width"] / 2 + scale * (x - WIDTH / 2),
        canvas["y"] + canvas["height"] / 2 + scale * (y - HEIGHT / 2),
    )


def drag_pointer(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def drag_in_frame(page, start, end):
    drag_pointer(page, locate_pixel(page, *start), locate_pixel(page, *end))


def expect_box(page, box):
    text = ", ".join(f"{name} {value:.1f}" for name, value in zip("xywh", box, strict=True))
    expect(page.locator("#label-details")).to_contain_text(text)


def read_labels(tmp_path, target=1):
    return read_label_file(tmp_path / f"labels/clip.labels/target-{target}.csv", FRAME_COUNT)


def test_draw_track_review_correct_and_undo(tmp_path, page, serve_input):
    open_page(page, serve_input())
    drag_in_frame(page, (30, 25), (10, 10))
    expect_box(page, (10, 10, 20, 15))
    page.keyboard.press("t")
    expect_frame(page, FRAME_COUNT - 1)
    expect(page.locator("#next-review")).to_contain_text("2 to review")
    page.keyboard.press("r")
    expect_frame(page, UNCERTAIN_INDEX)
    assert page.locator("#viewer").evaluate(READ_CENTRE_PIXEL) == [8 * UNCERTAIN_INDEX, 200, 30, 255]
    drag_in_frame(page, (32, 17), (35, 22))  # moves the box
    expect_box(page, (25, 15, 20, 15))
    drag_in_frame(page, (45, 30), (50, 40))  # resizes it by a corner
    expect_box(page, (25, 15, 25, 25))
    page.keyboard.press("r")
    page.keyboard.press("a")
    expect_frame(page, LOST_INDEX + 1)
    expect(page.locator("#next-review")).to_contain_text("0 to review")
    assert read_labels(tmp_path)[LOST_INDEX] == Label(None, "person")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    expect_box(page, (25, 15, 20, 15))
    labels = read_labels(tmp_path)
    assert labels[LOST_INDEX].origin == "model"
    np.testing.assert_allclose(labels[UNCERTAIN_INDEX].box, (25, 15, 20, 15), atol=0.05)


def test_click_two_targets_stop_select_a_range_and_reload(tmp_path, page, serve_input, fake_model):
    fake_model.blocked_index = 9
    open_page(page, serve_input())
    page.mouse.click(*locate_pixel(page, 20, 20))
    expect(page.locator("#count-1")).to_have_text("1 / 30")
    page.click("#add-target")
    drag_in_frame(page, (40, 40), (50, 50))
    page.click("#track-all")
    assert fake_model.is_blocked.wait(60)
    expect(page.locator("#progress")).to_be_visible()
    with page.expect_response("**/stop?*"):
        page.get_by_role("button", name="Stop").click()
    fake_model.resume.set()
    expect_frame(page, 9)
    timeline = page.locator("#timeline").bounding_box()
    page.keyboard.down("Shift")
    drag_pointer(page, *((timeline["x"] + timeline["width"] * x / FRAME_COUNT, timeline["y"] + 5) for x in (3.5, 6.5)))
    page.keyboard.up("Shift")
    page.keyboard.press("Delete")
    expect(page.locator("#count-2")).to_have_text("6 / 30")
    assert list(read_labels(tmp_path, target=2)) == [0, 1, 2, 7, 8, 9]
    page.reload()
    expect(page.locator("#count-1")).to_have_text("10 / 30")
    expect(page.locator("#label-details")).to_contain_text("accepted")


def test_bands_spectrum_zoom_and_playback(tmp_path, page, serve_input):
    (tmp_path / "clip").mkdir()
    cube = np.full((HEIGHT, WIDTH, 4), [10, 20, 30, 40], np.float32)
    cube[20:, 30:] = [5, 25, np.nan, 45]
    for index in range(3):
        np.save(tmp_path / f"clip/{index}.npy", cube)
    open_page(page, serve_input())
    page.mouse.move(*locate_pixel(page, 30.5, 20.5))
    expect(page.locator("#pixel-values")).to_have_text("0 5, 1 25, 2 –, 3 45")
    for band, expected_grey in enumerate([0, 255]):
        page.keyboard.press("ArrowUp")
        expect(page.locator("#viewer")).to_have_attribute("data-view", f"band-{band}")
        assert page.locator("#viewer").evaluate(READ_CENTRE_PIXEL)[0] == expected_grey
    page.mouse.move(*locate_pixel(page, 40, 30))
    page.keyboard.press("+")  # by 1.5, about the centre
    drag_in_frame(page, (25, 15), (55, 45))
    expect_box(page, (30, 20, 20, 20))
    page.keyboard.press("Space")
    expect_frame(page, 2)


def test_thermal_view_and_file_names_as_text(tmp_path, page, serve_input):
    name = "<img src=x onerror=alert(1)>"
    write_frames(tmp_path / "input" / name / "visible", 2)
    write_frames(tmp_path / "input" / name / "infrared", 2)
    (write_frames(tmp_path / "input/0", 3) / "0002.png").write_bytes(b"damaged")
    open_page(page, serve_input(tmp_path / "input"))
    page.keyboard.press("ArrowRight")
    expect_frame(page, 1)
    page.select_option("#video", label=name)
    expect(page).to_have_title(f"{name} · mmft annotate")
    page.get_by_role("button", name="Thermal").click()
    expect(page.locator("#viewer")).to_have_attribute("data-view", "thermal")
    assert page.locator("img[src=x]").count() == 0


def test_edit_that_does_not_reach_the_server_is_reported(page, serve_input):
    open_page(page, serve_input())
    page.route("**/api/sessions/**", lambda route: route.abort())
    drag_in_frame(page, (10, 10), (30, 25))
    expect(page.locator("#save-status")).to_have_text("Disconnected")
    page.unroute_all()
    expect(page.locator("#save-status")).to_have_text("Saved")
    expect(page.locator("#label-details")).to_have_text("Unlabelled")


def test_server_checks_token_host_path_and_arguments(tmp_path, serve_input):
    address = serve_input()
    with httpx.Client(base_url=address, trust_env=False) as client:
        session = f"api/sessions/{client.post('api/videos/0/open').json()['id']}"
        assert client.get(f"{session}/frames/0", headers={"Host": "localhost:9000"}).status_code == 200
        assert client.get(f"{session}/frames/0", headers={"Host": "example.test"}).status_code == 400
        for segment in ("", TOKEN[:-1] + "/", TOKEN + "0/"):
            assert client.get(address.replace(TOKEN + "/", segment) + f"{session}/frames/0").status_code == 403
        assert client.get("%2e%2e/app.py").status_code == 404
        assert client.get("api/sessions/0/state").status_code == 409
        for path in ("frames/30", "frames/0?view=band-3", "frames/0/spectrum?x=-1&y=0", "state?since=x"):
            assert client.get(f"{session}/{path}").status_code == 400
        for change in ({"index": -1}, {"target": 0}, {"box": [1, 1, 0, 4]}, {"box": [99, 1, 4, 4]}, {"box": "x"}):
            body = {"target": 1, "index": 0, "box": [1, 1, 4, 4]} | change
            assert client.post(f"{session}/box", json=body).status_code == 400
    assert not (tmp_path / "labels/clip.labels").exists()


def test_port_in_use_is_an_input_error():
    with open_socket(0) as listener, pytest.raises(InputError, match="cannot listen"):
        open_socket(listener.getsockname()[1])
