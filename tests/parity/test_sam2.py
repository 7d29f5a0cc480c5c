"""SAM 2.1 against transformers' `Sam2VideoModel`, over ten frames of the same crops."""

import numpy as np
import pytest

from data_pipelines.synthetic.clips import generate_clip
from data_pipelines.synthetic.config import ClipConfig
from experiments.benchmarking.jax_cases import segment_crops
from mmft_jax.bases.sam2.network import Sam2
from mmft_jax.config import Sam2Config
from mmft_jax.weights.sam2 import import_sam2, read_sizes

torch = pytest.importorskip("torch", reason="needs the oracle extra")
transformers = pytest.importorskip("transformers", reason="needs the oracle extra")
torch_cases = pytest.importorskip("experiments.benchmarking.torch_cases")


def assert_outputs_match(oracle, source, crop_size, monkeypatch):
    monkeypatch.setattr(torch, "bfloat16", torch.float32)  # the oracle rounds its memory features to bfloat16
    clip_config = ClipConfig(frames=10, bands=3, width=crop_size, height=crop_size)
    rendered_frames = list(generate_clip(clip_config, np.random.default_rng(1)))
    crops = [rendered.frame / np.float32(255) for rendered in rendered_frames]
    box = rendered_frames[0].box.astype(np.float32)
    network = Sam2(Sam2Config(sizes=read_sizes(source)))
    actual_outputs = segment_crops(network, import_sam2(source), crops, box / crop_size)
    expected_outputs = map(torch_cases.Sam2Segmenter(oracle, box), crops)
    for (mask, score), (expected_mask, expected_score) in zip(actual_outputs, expected_outputs, strict=True):
        assert expected_mask.std() > 0.1
        np.testing.assert_allclose(mask, expected_mask, atol=1e-3, rtol=0)
        np.testing.assert_allclose(score, expected_score, atol=1e-3, rtol=0)


def test_small_random_model_matches_transformers(tmp_path, monkeypatch):
    """The attention windows do not divide the feature maps, and ten frames overflow both memory buffers."""
    widths = [8, 16, 32, 64]
    hiera_config = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": widths,
        "blocks_per_stage": [1, 2, 3, 2],
        "global_attention_blocks": [5],
        "window_size_per_stage": [8, 4, 4, 2],
        "num_attention_heads_per_stage": [1, 2, 2, 4],
    }
    config = transformers.Sam2VideoConfig(
        vision_config={"backbone_config": hiera_config, "backbone_channel_list": widths[::-1]},
        mask_decoder_config={"mlp_dim": 16},
        memory_attention_num_layers=2,
        memory_attention_feed_forward_hidden_size=16,
        memory_fuser_intermediate_dim=16,
        num_maskmem=4,
        max_object_pointers_in_encoder=6,
    )
    torch.manual_seed(0)
    oracle = transformers.Sam2VideoModel(torch_cases.set_sam2_crop_size(config, 96)).eval()
    with torch.no_grad():
        for name, parameter in oracle.named_parameters():
            if parameter.ndim == 1:
                parameter.normal_(mean=1.0 if name.endswith("weight") else 0.0, std=0.2)
            else:
                parameter.normal_(mean=0.0, std=parameter[0].numel() ** -0.5)
        oracle.mask_decoder.pred_obj_score_head.proj_out.bias += 5
        oracle.prompt_encoder.shared_embedding.positional_embedding[:] = (
            oracle.shared_image_embedding.positional_embedding
        )
    oracle.save_pretrained(tmp_path)
    assert_outputs_match(oracle, str(tmp_path), crop_size=96, monkeypatch=monkeypatch)


@pytest.mark.optimised
def test_pretrained_model_matches_transformers(sam2_source, monkeypatch):
    config = torch_cases.set_sam2_crop_size(transformers.Sam2VideoConfig.from_pretrained(sam2_source), 256)
    oracle = transformers.Sam2VideoModel.from_pretrained(sam2_source, config=config).eval()
    assert_outputs_match(oracle, sam2_source, crop_size=256, monkeypatch=monkeypatch)
