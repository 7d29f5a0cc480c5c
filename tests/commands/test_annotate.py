"""The `annotate` command in its own process, with a real model."""

import json
import re
import subprocess
import sys
import time

import httpx
import numpy as np
from helpers import write_video

from data_pipelines.datasets.discovery import find_sequences
from data_pipelines.datasets.selection import find_training_videos
from data_pipelines.io.annotations import write_boxes


def test_labels_survive_sigkill_and_are_a_data_set(tmp_path, clips, run_cli):
    truth = find_sequences(clips / "rgb/test")[0]
    write_video(tmp_path / "clip.mp4", truth, 25)
    arguments = ["annotate", tmp_path / "clip.mp4", "--model", "mmft-tiny", "--port", "0", "--out", tmp_path / "labels"]
    with subprocess.Popen(
        [sys.executable, "-m", "experiments", *arguments], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = re.fullmatch(r"Open (http://127\.0\.0\.1:\d+/\w{32}/)\n", server.stdout.readline())[1]
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                session = f"api/sessions/{client.post('api/videos/0/open').json()['id']}"
                client.post(f"{session}/box", json={"target": 1, "index": 2, "box": truth.boxes[2].tolist()})
                state = client.post(f"{session}/track", json={"targets": [1], "index": 2}).json()
                while state["run"]["is_active"]:
                    time.sleep(0.2)
                    state = client.get(f"{session}/state").json()
                assert state["run"]["error"] is None
                client.post(f"{session}/range", json={"target": 1, "first": 9, "last": 11, "action": "absent"})
        finally:
            server.kill()

    (video,) = find_training_videos(tmp_path / "labels")
    assert video.labelled_indices.tolist() == list(range(2, 12))
    assert video.visible_indices.tolist() == list(range(2, 9))
    np.testing.assert_array_equal(video.read_frame(5), list(find_sequences(tmp_path / "clip.mp4")[0])[5])
    (tmp_path / "truth").mkdir()
    write_boxes(tmp_path / "truth/clip.txt", truth.boxes)
    assert (
        run_cli(
            "evaluate", "--truth", tmp_path / "labels", "--results", tmp_path / "truth", "--out", tmp_path / "report"
        )
        == 0
    )
    assert json.loads((tmp_path / "report/scores.json").read_text())["truth"]["auc"] > 0.5
