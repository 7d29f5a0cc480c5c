"""The importers, on checkpoints that the tests write themselves."""

import io
import pickle
import re
import sys
import types
import zipfile
from collections import OrderedDict
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from helpers import assert_trees_close
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mmft_jax
from mmft_jax import InputError
from mmft_jax.backbones.resnet import ResNet
from mmft_jax.config import MODELS, ResNetConfig
from mmft_jax.weights.resnet import import_resnet
from mmft_jax.weights.serialisation import check_param_shapes, load_weights, save_weights
from mmft_jax.weights.torch_checkpoint import read_state_dict
from mmft_jax.weights.transt import convert_transt

DATA = np.arange(24, dtype=np.float32)
EXPECTED = {"whole": DATA.reshape(4, 6), "view": DATA[2:14].reshape(3, 4).T}


def serialise_checkpoint(container, extra=None):
    """Returns the bytes that `torch.save` writes for two views of one storage."""
    torch = types.ModuleType("torch")
    utils = types.ModuleType("torch._utils")
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    utils._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})

    class Tensor:
        def __init__(self, *layout):
            self.layout = layout

        def __reduce__(self):
            return utils._rebuild_tensor_v2, (DATA, *self.layout, False, OrderedDict())

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj):
            return ("storage", torch.FloatStorage, "7", "cpu", DATA.size) if obj is DATA else None

    net = OrderedDict(whole=Tensor(0, (4, 6), (6, 1)), view=Tensor(2, (4, 3), (1, 4)))
    content = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", torch)
        patch.setitem(sys.modules, "torch._utils", utils)
        Pickler(content, 2).dump({"net": net, "constructor": extra})
    if container == "legacy":
        head = b"".join(pickle.dumps(item, 2) for item in (0x1950A86A20F9469CFC6C, 1001, {}))
        return head + content.getvalue() + pickle.dumps(["7"], 2) + DATA.size.to_bytes(8, "little") + DATA.tobytes()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(zipfile.ZipInfo("net/data.pkl"), content.getvalue())
        file.writestr(zipfile.ZipInfo("net/data/7"), DATA.tobytes())
    return archive.getvalue()


@pytest.mark.parametrize("container", ["legacy", "zip"])
def test_reading_tensors_executes_no_pickled_call(tmp_path, container):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "net.pth").write_bytes(serialise_checkpoint(container, [Call(), Path("x"), {1, 2}]))
    assert_trees_close(read_state_dict(tmp_path / "net.pth"), EXPECTED)
    assert not (tmp_path / "ran").exists()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["legacy", "zip"]), st.floats(0, 0.999))
def test_truncated_checkpoint_raises_input_error(tmp_path, container, fraction):
    data = serialise_checkpoint(container)
    (tmp_path / "net.pth").write_bytes(data[: int(fraction * len(data))])
    with pytest.raises(InputError, match=r"net\.pth"):
        read_state_dict(tmp_path / "net.pth")


def test_checkpoint_of_other_network_raises_input_error(tmp_path):
    (tmp_path / "net.pth").write_bytes(serialise_checkpoint("zip"))
    with pytest.raises(InputError, match="not a complete TransT checkpoint"):
        mmft_jax.load("mmft", base_weights=tmp_path / "net.pth")


def test_official_names_map_to_layers():
    class Tensors(dict):
        """Creates each tensor on first access."""

        def __missing__(self, name):
            shape = (6, 2) if "in_proj_weight" in name else (6,) if "in_proj_bias" in name else (2,)
            if name.endswith(".weight") and not re.search("norm|bn", name):
                shape = (2, 3, 1, 1) if re.search("conv|input_proj", name) else (2, 3)
            return self.setdefault(name, np.random.default_rng(len(self)).random(shape, np.float32))

    tensors = Tensors()
    prefix = "featurefusion_network.encoder.layers.3"
    params = convert_transt(tensors, MODELS["mmft"].base)
    assert len(tensors) == 430 - 43 - 3 * 5  # minus BatchNorm's counters and the absent shortcuts
    search, template = (params["matching"][f"{stream}_cross_3"] for stream in ("search", "template"))
    for actual, expected in [
        (search["attention"]["key"]["kernel"], tensors[f"{prefix}.multihead_attn2.in_proj_weight"][2:4].T),
        (template["attention"]["value"]["bias"], tensors[f"{prefix}.multihead_attn1.in_proj_bias"][4:]),
        (template["ffn"]["dense_1"]["kernel"], tensors[f"{prefix}.linear12.weight"].T),
        (search["ffn_norm"]["scale"], tensors[f"{prefix}.norm23.weight"]),
        (params["projection"]["kernel"], tensors["input_proj.weight"][:, :, 0, 0].T),
    ]:
        np.testing.assert_array_equal(actual, expected)


def test_saved_weights_round_trip(tmp_path):
    params = {"a": {"b": DATA.reshape(4, 6).T}, "c": DATA}
    save_weights(tmp_path / "w.safetensors", params)
    assert_trees_close(load_weights(tmp_path / "w.safetensors"), params)


def test_shape_mismatches_are_listed():
    params = {"a": {"b": DATA.reshape(4, 6).T}, "c": DATA}
    with pytest.raises(InputError, match=r"a/b: \(6, 4\), but the model has \(24,\)\n  c: .* none"):
        check_param_shapes(params, {"a": {"b": DATA}}, "w")


def test_shipped_base_matches_model():
    path = Path(mmft_jax.__file__).parent / "weights" / "mmft-tiny-base.safetensors"
    assert path.stat().st_size < 5e6
    assert_trees_close(mmft_jax.load("mmft-tiny", base_weights=path)[1], mmft_jax.load("mmft-tiny")[1])


def test_resnet_import_folds_batch_norm_in_both_namings(tmp_path):
    rng = np.random.default_rng(0)
    names = {"stem": ("conv1", "bn1", "resnet.embedder.embedder")}
    for stage in range(3):
        timm_prefix = f"layer{stage + 1}.0"
        transformers_prefix = f"resnet.encoder.stages.{stage}.layers.0"
        names |= {
            f"layer{stage + 1}_0/conv{i}": (
                f"{timm_prefix}.conv{i}",
                f"{timm_prefix}.bn{i}",
                f"{transformers_prefix}.layer.{i - 1}",
            )
            for i in (1, 2)
        }
        names[f"layer{stage + 1}_0/shortcut"] = (
            f"{timm_prefix}.downsample.0",
            f"{timm_prefix}.downsample.1",
            f"{transformers_prefix}.shortcut",
        )
    timm = {}
    transformers = {}
    stats = ("weight", "bias", "running_mean", "running_var")
    for conv, norm, unit in names.values():
        timm[f"{conv}.weight"] = transformers[f"{unit}.convolution.weight"] = rng.random((5, 4, 3, 2), np.float32)
        for stat in stats:
            timm[f"{norm}.{stat}"] = transformers[f"{unit}.normalization.{stat}"] = rng.random(5, np.float32)
    for tensors in (timm, transformers):
        safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
        params = import_resnet(str(tmp_path), MODELS["mmft-tiny"].base.backbone)
        for path, (conv, norm, _) in names.items():
            block, _, layer = path.partition("/")
            actual = params[block].get(layer, params[block])
            gain, shift, mean, variance = (timm[f"{norm}.{stat}"] for stat in stats)
            np.testing.assert_array_equal(actual["kernel"], np.einsum("oihw->hwio", timm[f"{conv}.weight"]))
            expected = gain * (2 - mean) / np.sqrt(variance + 1e-5) + shift
            np.testing.assert_allclose(2 * actual["scale"] + actual["bias"], expected, rtol=1e-5)


def test_imagenet_resnet_imports_from_hub():
    try:
        params = import_resnet("timm/resnet50.tv_in1k", ResNetConfig())
    except InputError as error:
        if "Hugging Face" not in str(error):
            raise
        pytest.skip("needs timm/resnet50.tv_in1k from Hugging Face")
    image = np.random.default_rng(0).random((1, 32, 32, 3), np.float32)
    resnet = ResNet(ResNetConfig())
    check_param_shapes(params, jax.eval_shape(resnet.init, jax.random.key(0), image)["params"], "the hub's ResNet")
    assert 0.01 < jax.jit(resnet.apply)({"params": params}, image)[-1].std() < 10
