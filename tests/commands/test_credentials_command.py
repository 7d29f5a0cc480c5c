"""Passwords in stream URLs appear in no command's output."""

import pytest


@pytest.mark.parametrize("option", ["--unknown", "--frames", "--precision"])
def test_argument_parser_error_has_no_password(run_cli, capsys, option):
    assert run_cli("track", "clip.mp4", "--out", "out", option, "rtsp://me:hunter2@127.0.0.1/live") == 2
    assert "hunter2" not in "".join(capsys.readouterr())
