"""The default SAM 2.1 checkpoint is pinned to one commit, and is read from the cache without a request."""

from unittest.mock import Mock

import pytest

from mmft_jax.config import SAM2
from mmft_jax.weights.hub import locate_file

REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"


@pytest.fixture
def download(monkeypatch, tmp_path):
    """A mock of the hub's download function, with an empty cache in `tmp_path`."""
    download = Mock(return_value="downloaded")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    return download


def write_cached_file(cache_directory, revision):
    model_directory = cache_directory / "models--facebook--sam2.1-hiera-tiny"
    path = model_directory / "snapshots" / revision / "config.json"
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    (model_directory / "refs").mkdir()
    (model_directory / "refs/main").write_text(revision)
    return path


def test_cached_pinned_revision_makes_no_request(download, tmp_path):
    expected = write_cached_file(tmp_path, REVISION)
    assert locate_file(SAM2, "config.json", remedy="") == expected
    download.assert_not_called()


def test_pinned_revision_is_downloaded_when_another_is_cached(download, tmp_path):
    write_cached_file(tmp_path, "0" * 40)
    locate_file(SAM2, "config.json", remedy="")
    download.assert_called_once_with(SAM2, "config.json", revision=REVISION)


def test_other_model_follows_main_branch(download):
    locate_file("facebook/sam2.1-hiera-small", "config.json", remedy="")
    assert download.call_args.kwargs == {"revision": None}
