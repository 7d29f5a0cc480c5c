"""Passwords and tokens in stream URLs appear in no output."""

from pathlib import Path

import pytest

from data_pipelines.io.credentials import redact_credentials
from data_pipelines.io.video_sources import CameraSource


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://me:hunter2@host:554/live", "rtsp://***@host:554/live"),
        ("cannot open HTTP://me:a@b/c#d?e@host/x now", "cannot open HTTP://***@host/x now"),
        ("rtmp://me:two words@host", "rtmp://***@host"),
        ("rtsp://me@example.org:hunter2@host", "rtsp://***@host"),
        ("/home/rtsp:/me:hunter2@host/live", "/home/rtsp:/***@host/live"),
        ("rtsp://a:b@one and rtsp://c:d@two", "rtsp://***@one and rtsp://***@two"),
        ("http://host/v?user=me&PWD=hunter2&access_token=x&n=1", "http://host/v?user=me&PWD=***&access_token=***&n=1"),
        ("rtsp://host/user=me_password=hunter2_channel=1", "rtsp://host/user=me_password=***"),
        ("me:hunter2@host/live does not exist", "***@host/live does not exist"),
        ("gs://bucket/run and clips/a@2x.mp4, key=3", "gs://bucket/run and clips/a@2x.mp4, key=3"),
    ],
)
def test_redact_credentials(text, expected):
    assert redact_credentials(text) == expected


@pytest.mark.parametrize("scheme", ["rtmp", "HTTP", "Rtsps", "srt"])
def test_any_stream_scheme_is_a_camera_without_password_in_repr(scheme):
    camera = CameraSource.from_address(f"{scheme}://me:Hunter2@127.0.0.1/live")
    assert camera.address == f"{scheme.lower()}://me:Hunter2@127.0.0.1/live"
    assert camera.path == Path("camera")
    assert "Hunter2" not in repr(camera)
