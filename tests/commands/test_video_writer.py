"""The overlay videos that commands write."""

import os
import re
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import write_video


def test_written_video_is_h264_yuv420p_with_faststart(tmp_path):
    write_video(tmp_path / "clip.mp4", [np.zeros((33, 47, 3), np.uint8)] * 4, 30000 / 1001)
    with av.open(str(tmp_path / "clip.mp4")) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt, stream.average_rate) == (
            "h264",
            "yuv420p",
            Fraction(30000, 1001),
        )
    content = (tmp_path / "clip.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


PLAYER_PAGE = """<video muted autoplay src="clip.mp4"></video><script>
const video = document.querySelector("video");
video.onerror = () => { console.log("RESULT error"); window.close(); };
video.onended = () => {
  const context = document.createElement("canvas").getContext("2d");
  context.drawImage(video, 0, 0);
  console.log("RESULT " + context.getImageData(8, 8, 1, 1).data.slice(0, 3).join(" "));
  window.close();
};
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_written_video_plays_to_its_last_frame_in_chromium(tmp_path):
    colours = [(0, 0, 0)] * 5 + [(230, 159, 0)] * 2
    write_video(tmp_path / "clip.mp4", [np.full((48, 64, 3), colour, np.uint8) for colour in colours], 25)
    (tmp_path / "player.html").write_text(PLAYER_PAGE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --enable-logging=stderr"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "player.html").as_uri(),
    ]
    log = subprocess.run(command, capture_output=True, text=True, timeout=120).stderr
    match = re.search(r"RESULT (\d+) (\d+) (\d+)", log)
    assert match, log
    np.testing.assert_allclose([int(value) for value in match.groups()], colours[-1], atol=5)
