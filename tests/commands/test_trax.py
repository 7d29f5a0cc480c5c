"""`mmft trax` replies to the TraX client library, which the VOT toolkit uses."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec

import numpy as np
import PIL.Image
import pytest
from colour_tracker import ColourTracker, draw_labels, get_box, write_frames

import mmft_jax
from experiments import trax as trax_command

if find_spec("trax") is None:
    pytest.skip("needs the extra `vot`", allow_module_level=True)

import trax
from trax.client import Client

RED_RECTANGLE = trax.Rectangle.create(*get_box("red", 0))


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Runs the command in a thread with `ColourTracker`, and returns a client and the future of the command."""
    write_frames(tmp_path / "clip")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mmft_jax, "load", lambda *_, **__: (ColourTracker(), {}))
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with ExitStack() as stack:

        def start(**options):
            server_input, client_output = os.pipe()
            client_input, server_output = os.pipe()
            monkeypatch.setenv("TRAX_IN", str(server_input))
            monkeypatch.setenv("TRAX_OUT", str(server_output))
            for descriptor in (server_input, client_input):
                stack.callback(os.close, descriptor)
            future = stack.enter_context(ThreadPoolExecutor(1)).submit(
                trax_command.main, trax_command.Options(**options)
            )
            future.add_done_callback(lambda _: os.close(server_output))
            stack.callback(os.close, client_output)
            client = Client((client_output, client_input), log=lambda _: None)
            stack.callback(client.quit)  # otherwise its finaliser calls the logger after that was freed
            return client, future

        yield start


def create_images(index):
    return {"color": trax.FileImage.create(f"clip/{index + 1:03d}.png")}


def initialise(client, *regions, index=0):
    return client.initialize(create_images(index), [(region, {}) for region in regions], {})[0]


def update(client, index, *regions):
    return client.frame(create_images(index), {}, [(region, {}) for region in regions])[0]


def decode_mask(region):
    mask = region.array(normalize=True)
    return np.pad(mask, [(0, 40 - mask.shape[0]), (0, 48 - mask.shape[1])])


@pytest.mark.parametrize("region", [RED_RECTANGLE, trax.Polygon.create([(4, 9), (10, 4), (16, 9), (10, 14)])])
def test_box_or_polygon_gets_boxes_and_confidence(connect, region):
    client, future = connect()
    initialise(client, region)
    ((reply, properties),) = update(client, 2)
    assert list(reply.bounds()) == get_box("red", 2)
    assert float(properties["confidence"]) == 0.5
    client.quit()
    assert future.result(timeout=10) is None


def test_mask_with_an_offset_gets_masks(connect):
    client, _ = connect()
    initialise(client, trax.Mask.create(draw_labels(0, green=1)[20:, 3:].copy(), x=3, y=20))
    ((reply, _),) = update(client, 1)
    np.testing.assert_array_equal(decode_mask(reply), draw_labels(1, green=1))


def test_lost_target_has_an_empty_mask_and_no_confidence(connect):
    client, _ = connect(region="mask")
    PIL.Image.new("RGB", (48, 40)).save("clip/002.png")
    initialise(client, RED_RECTANGLE)
    ((reply, properties),) = update(client, 1)
    assert not reply.array().any()
    assert float(properties["confidence"]) == 0


def test_later_target_is_added(connect):
    client, _ = connect()
    initialise(client, RED_RECTANGLE)
    assert len(update(client, 1, trax.Rectangle.create(*get_box("green", 1)))) == 2
    assert [list(reply.bounds()) for reply, _ in update(client, 2)] == [get_box("red", 2), get_box("green", 2)]


def test_initialisation_replaces_the_targets(connect):
    client, _ = connect()
    initialise(client, RED_RECTANGLE)
    initialise(client, trax.Rectangle.create(*get_box("green", 1)), index=1)
    assert [list(reply.bounds()) for reply, _ in update(client, 2)] == [get_box("green", 2)]


def test_rgbt_frames_have_the_thermal_channel(connect):
    client, _ = connect(channels="rgbt")
    PIL.Image.new("RGB", (48, 40)).save("black.png")
    images = [{"color": trax.FileImage.create("black.png"), "ir": create_images(index)["color"]} for index in (0, 1)]
    client.initialize(images[0], [(RED_RECTANGLE, {})], {})
    ((reply, _),), _ = client.frame(images[1], {}, [])
    assert list(reply.bounds()) == get_box("red", 1)


def test_first_replies_do_not_wait_for_a_slow_model(connect, monkeypatch):
    has_replied = threading.Event()

    def load_after_replies(*_, **__):
        assert has_replied.wait(timeout=10)
        return ColourTracker(), {}

    monkeypatch.setattr(mmft_jax, "load", load_after_replies)
    client, _ = connect(timeout=0.1)
    initialise(client, RED_RECTANGLE)
    has_replied.set()
    ((reply, _),) = update(client, 1)
    assert list(reply.bounds()) == get_box("red", 1)


def test_invalid_region_ends_the_session(connect):
    client, future = connect()
    with pytest.raises(trax.TraxException):
        initialise(client, trax.Rectangle.create(90, 0, 5, 5))
    with pytest.raises(mmft_jax.InputError, match="lies outside"):
        future.result(timeout=10)
