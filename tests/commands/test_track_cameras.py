"""Live sources, served by a loopback HTTP server."""

import csv
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import cv2
import numpy as np
import pytest
from helpers import write_video

from data_pipelines.io import live_capture
from data_pipelines.io.annotations import read_boxes
from data_pipelines.io.video_sources import CameraSource, VideoSource, open_cameras
from mmft_jax import InputError, boxes

PASSWORD = "hunter2"
BOX = [40, 30, 24, 24]


def draw_frame(number):
    """A square at `BOX`. The top row's brightness is the frame's number."""
    image = np.full((96, 128, 3), 60, np.uint8)
    image[30:54, 40:64] = 230, 40, 40
    image[:8] = number % 256
    return image


@pytest.fixture
def serve_camera(tmp_path):
    """Returns the URL of an MJPEG stream of `frame_count` frames, or of `content` as a file."""
    stopped = threading.Event()
    streams = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            frame_count, stalls, content = streams[int(self.path[1:])]
            self.send_response(200)
            if content:
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)
                return
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                for number in count(1) if frame_count is None else range(1, frame_count + 1):
                    jpeg = cv2.imencode(".jpg", draw_frame(number))[1].tobytes()
                    header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(header.encode() + jpeg + b"\r\n")
                    if stopped.wait(0.005):
                        return
            if stalls:
                stopped.wait()

        def log_message(self, *_):
            pass

    def add_stream(frame_count=None, stalls=False, content=None):
        streams.append((frame_count, stalls, content))
        return f"HTTP://me:{PASSWORD}@127.0.0.1:{server.server_port}/{len(streams) - 1}"

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield add_stream
        stopped.set()
        server.shutdown()


@pytest.fixture
def run_track(run_cli, tmp_path, capfd):
    def run(*arguments, status=0, model="mmft-tiny"):
        box = ",".join(map(str, BOX))
        assert run_cli("track", *arguments, "--box", box, "--model", model, "--out", tmp_path / "out") == status
        text = "".join(capfd.readouterr())
        assert PASSWORD not in text
        assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        return text

    return run


def test_slow_consumer_gets_the_first_and_then_the_newest_frame(serve_camera):
    threads_before = set(threading.enumerate())
    with open_cameras([CameraSource.from_address(serve_camera(frame_count=30))]) as session:
        frames = iter(session.cameras[0])
        first = next(frames)
        for thread in set(threading.enumerate()) - threads_before - {threading.current_thread()}:
            thread.join(30)  # the stream ends while the consumer is busy
        (last,) = frames
    assert [times[0].source_frame for times in session.frame_times] == [1, 30]
    np.testing.assert_allclose([first.array[2, 2, 0], last.array[2, 2, 0]], [1, 30], atol=1)


def test_recording_on_a_server_skips_no_frame(serve_camera, tmp_path):
    write_video(tmp_path / "clip.mp4", map(draw_frame, range(40)), 25)
    assert len(list(CameraSource.from_address(serve_camera(content=(tmp_path / "clip.mp4").read_bytes())))) == 40


def test_two_cameras_end_together(serve_camera):
    with open_cameras(
        [CameraSource.from_address(serve_camera()), CameraSource.from_address(serve_camera(frame_count=60))]
    ) as session:
        pairs = list(zip(*session.cameras, strict=True))
    brightness = [[frame.array[2, 2, 0] for frame in pair] for pair in pairs]
    numbers = [[time.source_frame % 256 for time in times] for times in session.frame_times]
    np.testing.assert_allclose(brightness, numbers, atol=1)
    assert numbers[-1][1] == 60


def test_silent_server_raises_input_error_after_timeout(serve_camera):
    with pytest.raises(InputError, match=r"timeout of 0\.2 s"):
        list(replace(CameraSource.from_address(serve_camera(frame_count=0, stalls=True)), timeout=0.2))


def test_device_frames_are_rgb(monkeypatch):
    class Device:
        def __init__(self, number):
            self.images = [np.full((4, 4, 3), (number, 0, 200), np.uint8)]

        def read(self):
            return (True, self.images.pop()) if self.images else (False, None)

        def get(self, _):
            return 0

        def release(self):
            pass

    monkeypatch.setattr(live_capture.cv2, "VideoCapture", Device)
    assert [frame.array[0, 0].tolist() for frame in CameraSource.from_address("/dev/video3")] == [[200, 0, 3]]


def test_second_recording_gets_its_own_name(run_track, serve_camera, tmp_path):
    url = serve_camera()
    run_track(url, "--frames", 9, "--overlay")
    assert "named camera_2" in run_track(url, "--frames", 4, "--overlay")
    for name, frame_count in (("camera", 9), ("camera_2", 4)):
        result = read_boxes(tmp_path / f"out/{name}.txt")
        rows = list(csv.DictReader((tmp_path / f"out/source_frames/{name}.csv").read_text().splitlines()))
        assert len(result) == len(rows) == len(VideoSource(tmp_path / f"out/{name}.mp4")) == frame_count
        assert rows[0]["source_frame"] == "1"
        assert (np.diff([int(row["source_frame"]) for row in rows]) > 0).all()
        assert boxes.compute_iou(result, np.array(BOX)).mean() > 0.5


def test_visible_and_thermal_cameras_are_recorded_together(run_track, serve_camera, tmp_path):
    assert "4 frames of RGB and thermal" in run_track(
        serve_camera(), "--thermal", serve_camera(), "--frames", 4, model="rgbt-lite"
    )
    rows = list(csv.DictReader((tmp_path / "out/source_frames/camera.csv").read_text().splitlines()))
    assert len({row["thermal_source_frame"] for row in rows}) == 4


def test_timeout_during_recording_keeps_the_rows(run_track, serve_camera, tmp_path):
    assert "timeout of 2 s" in run_track(serve_camera(frame_count=40, stalls=True), "--timeout", 2, status=2)
    assert len(read_boxes(tmp_path / "out/camera.txt")) > 1


@pytest.mark.parametrize("scheme", ["rtmp", "HTTP", "rtsp", "unknown"])
def test_connection_error_has_no_password(run_track, serve_camera, scheme):
    with socket.socket() as unused:  # bound but not listening, so connections are refused
        unused.bind(("127.0.0.1", 0))
        url = f"{scheme}://me:{PASSWORD}@127.0.0.1:{unused.getsockname()[1]}/live?token={PASSWORD}"
        assert "cannot read camera" in run_track(url, status=2)
        assert "cannot read thermal-camera" in run_track(serve_camera(), "--thermal", url, model="rgbt-lite", status=2)
