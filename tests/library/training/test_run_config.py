"""Strict decoding of `config.json`."""

import json
import re

import pytest
from conftest import ROOT

from mmft_jax import InputError
from mmft_jax.training.run_config import decode_config


def read_stored_config(name):
    return json.loads((ROOT / "tests/stored" / name / "config.json").read_text())


def iterate_objects(value, key_path=""):
    if isinstance(value, dict):
        yield key_path, value
        for key, child in value.items():
            yield from iterate_objects(child, f"{key_path}.{key}")
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from iterate_objects(child, f"{key_path}[{index}]")


@pytest.mark.parametrize("name", ["rgbt-format-1", "sam2-format-1"])
def test_unknown_key_at_any_depth_is_named(name):
    stored = read_stored_config(name)
    objects = dict(iterate_objects(stored))
    assert {"", ".data[0]", ".recipe.sampling"} < set(objects)
    for key_path, json_object in objects.items():
        json_object["misspelt"] = 1
        expected = f"run/config.json: unknown key {key_path[1:]}.misspelt." if key_path else "unknown key misspelt."
        with pytest.raises(InputError, match=re.escape(expected)):
            decode_config(json.dumps(stored).encode(), "run/config.json")
        del json_object["misspelt"]


def test_missing_key_takes_its_default():
    stored = read_stored_config("sam2-format-1")
    assert "other_bands" not in stored["model"]["adapter"]
    assert decode_config(json.dumps(stored).encode(), "config.json").model.adapter.other_bands == ()
