"""Runs at `gs://` URLs. An in-memory object store replaces the bucket, so no test opens a connection."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import fsspec
import pytest
from conftest import ROOT
from etils.epath import backend, gpath
from helpers import MICRO, assert_trees_close, override_model
from training_helpers import CONFIG, stream_batches, train_run

import mmft_jax
from mmft_jax.errors import InputError, StorageError
from mmft_jax.models.model_file import open_trained_model
from mmft_jax.system.storage import parse_path, require_local_path
from mmft_jax.training import mirror
from mmft_jax.training.recipes import RECIPES
from mmft_jax.training.run_directory import Run
from mmft_jax.weights.serialisation import compute_params_digest, load_weights

URL = "gs://bucket/run"
STORED_DIGEST = "636e612deae2050f"


class ObjectStore(fsspec.AbstractFileSystem):
    """Flat keys without directories, appends or renames. Listings are cached, as in gcsfs."""

    protocol = "gs"
    cachable = False

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.failing_key = None
        self.listed_objects = None

    def invalidate_cache(self, path=None):
        self.listed_objects = None

    def ls(self, path, detail=True, **_):
        path = self._strip_protocol(path)
        self.listed_objects = self.listed_objects or dict(self.objects)
        entries = {}
        for key, data in self.listed_objects.items():
            if key == path or key.startswith(f"{path}/"):
                name = "/".join(key.split("/")[: path.count("/") + 2])
                entries[name] = {"name": name, "size": len(data), "type": "file" if name == key else "directory"}
        if not entries:
            raise FileNotFoundError(path)
        return list(entries.values()) if detail else list(entries)

    def _rm(self, path):
        del self.objects[self._strip_protocol(path)]
        self.invalidate_cache()

    def _open(self, path, mode="rb", **_):
        if mode == "rb":
            if path not in self.objects:
                raise FileNotFoundError(path)
            return io.BytesIO(self.objects[path])
        assert mode == "wb"
        if self.failing_key and self.failing_key in path:
            raise RuntimeError("503 Service Unavailable")
        store = self

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    store.objects[path] = self.getvalue()
                    store.invalidate_cache()
                super().close()

        return Upload()

    def list_steps(self):
        return sorted({key.split("/")[3] for key in self.objects if key.startswith("bucket/run/checkpoints/")})


@pytest.fixture(autouse=True)
def store(monkeypatch, tmp_path):
    store = ObjectStore()
    monkeypatch.setattr(backend.fsspec_backend, "fs", lambda path: store)
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.chdir(tmp_path)
    yield store
    assert not list(tmp_path.glob("*:"))


@pytest.fixture
def stored_run(store, tmp_path):
    """The stored run of format 1, at step 2 of 6: copied to `URL`, and at the local path that is returned."""
    directory = tmp_path / "stored"
    shutil.unpack_archive(ROOT / "tests/stored/run-format-1.zip", directory)
    for path in directory.rglob("*"):
        if path.is_file():
            store.objects[f"bucket/run/{path.relative_to(directory).as_posix()}"] = path.read_bytes()
    return directory


def train(path=URL, **options):
    return train_run(parse_path(path), **options)


def read_logged_steps(store):
    return [json.loads(line)["step"] for line in store.objects["bucket/run/metrics.jsonl"].splitlines()]


@pytest.mark.parametrize("path", [URL, f"{URL}/", Path(URL), "GS://bucket/run"])
def test_parse_path_restores_url(path):
    assert str(parse_path(path)) == URL


@pytest.mark.parametrize("path", ["runs/12:30", "/data/gs:/run", "/gs/bucket", "C:/runs", "step:1"])
def test_parse_path_keeps_local_path(path):
    assert type(parse_path(path)) is type(Path())
    require_local_path(path, "out")


@pytest.mark.parametrize("path", ["s3://bucket/run", Path("https://user:secret@host/run"), Path("gs://")])
def test_unsupported_url_raises_input_error(path):
    with pytest.raises(InputError, match="gs://BUCKET/PATH") as raised:
        parse_path(path)
    assert "secret" not in str(raised.value)


def test_ablate_refuses_url_as_output_directory(run_cli, capsys):
    assert run_cli("ablate", "mmft-2", "--data", "videos", "--out", URL) == 2
    assert "--out must be a local path" in capsys.readouterr().err


def test_resuming_after_failed_upload_equals_local_run(store, tmp_path):
    store.failing_key = "checkpoints/4/params/manifest"
    with pytest.raises(StorageError, match=f"{URL}.*503"):
        train()
    assert store.list_steps() == ["2", "4"]  # step 4 is incomplete
    store.failing_key = None
    start_steps = []
    params = train(batches=lambda start: start_steps.append(start) or stream_batches(start))
    assert start_steps == [2]
    assert_trees_close(params, train(tmp_path / "local"))
    assert read_logged_steps(store) == [1, 2, 3, 4, 5, 6]
    assert store.list_steps() == ["6"]


def test_second_writer_stops_first_writer(store, stored_run):
    with Run(URL).open(Run(URL).read_config()) as (directory, first_mirror), Run(URL).open(Run(URL).read_config()):
        (directory / "metrics.jsonl").write_text("")
        with pytest.raises(InputError, match="another process"):
            first_mirror.upload_files()
    assert store.objects["bucket/run/metrics.jsonl"] == (stored_run / "metrics.jsonl").read_bytes()


def test_log_uploads_are_rate_limited(store, monkeypatch):
    with Run(URL).open(CONFIG) as (directory, run_mirror):
        (directory / "metrics.jsonl").write_text('{"step": 1}\n')
        run_mirror.upload_files_if_due()
        assert "bucket/run/metrics.jsonl" not in store.objects
        monkeypatch.setattr(mirror, "_LOG_UPLOAD_INTERVAL_SECONDS", 0)
        run_mirror.upload_files_if_due()
        assert read_logged_steps(store) == [1]


def test_other_settings_leave_remote_run_unchanged(store, stored_run):
    objects = dict(store.objects)
    config = replace(Run(URL).read_config(), seed=5)
    with pytest.raises(InputError, match="seed was 0 and is now 5"), Run(URL).open(config):
        pass
    assert store.objects == objects


def test_prefix_with_other_objects_is_refused(store):
    store.objects["bucket/run/thesis.tex"] = b"text"
    with pytest.raises(InputError, match="other files"), Run(URL).open(CONFIG):
        pass
    assert list(store.objects) == ["bucket/run/thesis.tex"]


@pytest.mark.parametrize("model", [URL, Path(URL)])
def test_load_reads_remote_run(stored_run, model):
    assert compute_params_digest(mmft_jax.load(model)[1]) == STORED_DIGEST


def test_checkpoint_from_another_process_is_listed(store, stored_run):
    assert [path.name for path in mirror.list_checkpoints(parse_path(URL))] == ["2"]
    store.objects["bucket/run/checkpoints/4/commit_success.txt"] = b""
    assert [path.name for path in mirror.list_checkpoints(parse_path(URL))] == ["2", "4"]


def test_missing_remote_run_raises_input_error():
    with pytest.raises(InputError, match=f"{URL} is neither a run directory"):
        mmft_jax.load(URL)


@pytest.mark.parametrize("base_weights", [URL, "gs://bucket/weights/micro-base.safetensors"])
def test_remote_base_weights_equal_stored_base(stored_run, run_cli, monkeypatch, base_weights):
    override_model(monkeypatch, MICRO)
    assert run_cli("export_base", URL, "--out", "gs://bucket/weights") == 0
    base = mmft_jax.load("micro", base_weights=Path(base_weights))[1]["base"]
    assert_trees_close(base, load_weights(stored_run / "base.safetensors"), atol=2e-3)


def test_commands_train_from_and_track_with_remote_run(store, stored_run, run_cli, clips, monkeypatch):
    override_model(monkeypatch, MICRO, recipes={"finetune_hsi": RECIPES["mmft-tiny", "finetune_hsi"]})
    options = "--data", clips / "seven", "--steps", 1, "--batch-size", 2, "--accumulation", 1
    assert run_cli("finetune_hsi", "--init", URL, "--out", "gs://bucket/tuned", *options) == 0
    names = {key.split("/")[2] for key in store.objects if key.startswith("bucket/tuned/")}
    assert names == {".owner", "config.json", "base.safetensors", "checkpoints", "metrics.jsonl", "tensorboard"}
    assert run_cli("track", clips / "seven", "--model", "gs://bucket/tuned", "--out", "results") == 0


def test_remote_model_file_equals_its_run(stored_run, run_cli):
    assert run_cli("export", URL, "--out", "gs://bucket/model") == 0
    assert_trees_close(open_trained_model("gs://bucket/model").load_best_params(), Run(stored_run).load_best_params())
