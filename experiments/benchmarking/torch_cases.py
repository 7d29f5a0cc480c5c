"""The PyTorch workloads. They compute in float32 on a CPU. On a GPU they track in TF32 and train in bfloat16."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from experiments.benchmarking import opencv_baseline, torch_model
from experiments.benchmarking.harness import Workload
from experiments.benchmarking.inputs import Clip
from mmft_jax import spectra
from mmft_jax.config import ModelConfig
from mmft_jax.crop import CropShape
from mmft_jax.normalisation import Normalisation, estimate_normalisation, update_normalisation
from mmft_jax.pair import Pair


def make_random_tensors(config: ModelConfig, seed: int) -> dict[str, np.ndarray]:
    """Returns a state dict of `torch_model.Network` for `config`, drawn from `seed`.

    No scale parameter is zero and the views differ, so every layer affects the output. As with trained weights, the
    tracker is confident and its box keeps its size from frame to frame.
    """
    torch.manual_seed(seed)
    tensors = torch_model.Network(config.base, config.adapter).state_dict()
    for name, tensor in tensors.items():
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5 / (2 if "out_proj" in name else 1))
        elif tensor.is_floating_point():
            tensor.uniform_(-0.1, 0.1)
            if name.endswith(("weight", "running_var")):
                tensor.add_(1)
            elif name.endswith("weights"):
                tensor.add_(0.3)
    tensors["class_embed.layers.2.bias"] = torch.tensor([2.0, -2.0])
    tensors["bbox_embed.layers.2.weight"] *= 0.01
    tensors["bbox_embed.layers.2.bias"] = torch.tensor([0.5, 0.5, 0.25, 0.25]).logit()
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def create_tracking_workload(
    config: ModelConfig, tensors: dict[str, np.ndarray], clip: Clip, device: str, *, use_compile: bool
) -> Workload:
    """Creates a workload whose step tracks one frame with TransT or MMFT.

    Args:
        config: The model.
        tensors: State dict of `torch_model.Network`.
        clip: The frames to track.
        device: `cpu` or `cuda`.
        use_compile: Whether to use `torch.compile`, with CUDA graphs on a GPU.
    """
    network = _load_network(config, tensors, device)
    base = config.base
    template_normalisation = estimate_normalisation(clip.frames[0], clip.initial_box)
    # Our tracker updates this in every step; the baseline keeps the value for the frame whose outputs are compared.
    search_normalisation = update_normalisation(template_normalisation, clip.frames[1], clip.initial_box)
    use_cuda_graphs = use_compile and device == "cuda"
    forward = torch.compile(network, mode="reduce-overhead" if use_cuda_graphs else None) if use_compile else network
    hann_window = torch.hann_window(base.search.size // 8, periodic=False, device=device)
    position_prior = base.window_influence * hann_window.outer(hann_window).ravel()
    box = clip.initial_box
    frames = clip.cycle_frames()

    def crop_frame(frame: np.ndarray, crop_shape: CropShape, normalisation: Normalisation) -> torch.Tensor:
        crop = opencv_baseline.crop_frame(frame, crop_shape.compute_window(box), crop_shape.size, normalisation.fill)
        pixels = torch.from_numpy(crop).to(device)[None].permute(0, 3, 1, 2)
        return (pixels - float(normalisation.black)).mul_(float(normalisation.gain)).clamp_(min=0, max=2)

    def predict_tokens(frame: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """With CUDA graphs, the next call overwrites the returned tensors."""
        if use_cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        logits, boxes = forward(template, crop_frame(frame, base.search, search_normalisation))
        return logits[0], boxes[0]

    @torch.inference_mode()
    def run_step() -> int:
        nonlocal box
        frame = next(frames)
        frame_size = frame.shape[1::-1]
        window = base.search.compute_window(box)
        logits, boxes = predict_tokens(frame)
        best_index = ((1 - base.window_influence) * logits.softmax(-1)[:, 0] + position_prior).argmax()
        centre, size = window[2] * boxes[best_index].view(2, 2).cpu().numpy()  # waits for the device
        size = size.clip(base.min_side, frame_size)
        box = np.concatenate([(window[:2] + centre).clip(0, frame_size) - size / 2, size])
        return 1

    with torch.inference_mode():
        template = network.encode(crop_frame(clip.frames[0], base.template, template_normalisation))
        logits, boxes = (tensor.cpu().numpy() for tensor in predict_tokens(clip.frames[1]))
    return Workload(
        outputs={"logits": logits, "boxes": boxes},
        run_step=run_step,
        get_peak_device_bytes=partial(_get_peak_device_bytes, device),
    )


def create_training_workload(
    config: ModelConfig, tensors: dict[str, np.ndarray], batch: Pair, device: str, *, use_compile: bool
) -> Workload:
    """Creates a workload whose step is one AdamW update of the adapter.

    Args:
        config: The model.
        tensors: State dict of `torch_model.Network`.
        batch: RGB pairs, which are transferred to the device in each step.
        device: `cpu` or `cuda`.
        use_compile: Whether to compile the loss with `torch.compile`.
    """
    network = _load_network(config, tensors, device)
    optimiser = torch.optim.AdamW(network.adapter.parameters(), lr=1e-4, weight_decay=1e-4, fused=True)
    resampling = spectra.make_resampling_matrix(spectra.RGB_CHANNEL_COUNT, network.adapter.config.bands)
    channel_indices = torch.tensor(resampling.argmax(axis=0), device=device)

    def compute_loss(template: torch.Tensor, search: torch.Tensor, target_boxes: torch.Tensor) -> torch.Tensor:
        template, search = (pixels[..., channel_indices].permute(0, 3, 1, 2) / 255 for pixels in (template, search))
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            logits, predicted_boxes = network(network.encode(template), search)
        return torch_model.compute_loss(logits, predicted_boxes, target_boxes)

    def transfer_batch() -> Iterator[torch.Tensor]:
        return (torch.from_numpy(array).to(device) for array in (batch.template, batch.search, batch.search_box))

    with torch.no_grad():
        initial_loss = compute_loss(*transfer_batch()).item()
    network.adapter.train()
    forward = torch.compile(compute_loss) if use_compile else compute_loss

    def run_step() -> int:
        optimiser.zero_grad()
        forward(*transfer_batch()).backward()
        optimiser.step()
        if device == "cuda":
            torch.cuda.synchronize()
        return len(batch.search)

    return Workload(
        outputs={"loss": initial_loss}, run_step=run_step, get_peak_device_bytes=partial(_get_peak_device_bytes, device)
    )


def set_sam2_crop_size(config: Any, size: int) -> Any:
    """Modifies and returns transformers' `Sam2VideoConfig`, for crops of `size` pixels instead of 1,024."""
    config.image_size = size
    config.prompt_encoder_config.image_size = size
    config.memory_attention_rope_feat_sizes = [size // 16] * 2
    config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
    config.multimask_max_pt_num = 2  # a box is two points, and would otherwise produce a single mask
    return config


class Sam2Segmenter:
    """Runs transformers' `Sam2VideoModel` on a stream of crops.

    Args:
        model: The model, on its device.
        initial_box: `x, y, w, h` of the target, in pixels of the first crop.
    """

    def __init__(self, model: Any, initial_box: np.ndarray) -> None:
        from transformers import Sam2VideoInferenceSession

        device = model.device
        self.model = model
        self.session: Any = Sam2VideoInferenceSession(
            video_height=model.config.image_size,
            video_width=model.config.image_size,
            inference_device=device,
            inference_state_device=device,
            video_storage_device=device,
            dtype=model.dtype,
        )
        corners = np.array([initial_box[:2], initial_box[:2] + initial_box[2:]], np.float32)
        prompt = {
            "point_coords": torch.tensor(corners, device=device)[None, None],
            "point_labels": torch.tensor([[[2, 3]]], device=device),
        }
        self.session.add_point_inputs(self.session.obj_id_to_idx(1), frame_idx=0, inputs=prompt)
        self.session.obj_with_new_inputs = [1]
        self.mean = torch.tensor(torch_model.IMAGENET_MEAN, device=device)
        self.std = torch.tensor(torch_model.IMAGENET_STD, device=device)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns the mask logits and the object score of the next crop, `pixels`, which is RGB with white at 1."""
        frame = (torch.from_numpy(pixels).to(self.mean) - self.mean) / self.std
        output = self.model(self.session, frame=frame.permute(2, 0, 1).to(self.model.dtype))
        return output.pred_masks[0, 0].float().cpu().numpy(), output.object_score_logits.item()


def create_sam2_workload(source: str, crop_shape: CropShape, clip: Clip, device: str) -> Workload:
    """Creates a workload whose step segments one frame with transformers' SAM 2.1.

    The window stays on the first box, so the baseline does not pay for deriving a box and a window from each mask.

    Args:
        source: Directory or Hugging Face name of the SAM 2.1 weights.
        crop_shape: Geometry of the search crop.
        clip: The frames to segment.
        device: `cpu` or `cuda`.
    """
    import transformers

    _configure_backend(device)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = set_sam2_crop_size(transformers.Sam2VideoConfig.from_pretrained(source), crop_shape.size)
    model: Any = transformers.Sam2VideoModel.from_pretrained(source, config=config)
    window = np.floor(crop_shape.compute_window(clip.initial_box))
    fill = estimate_normalisation(clip.frames[0], clip.initial_box).fill
    frames = clip.cycle_frames()
    box_in_crop = (clip.initial_box - [*window[:2], 0, 0]) * crop_shape.size / window[2]
    segmenter = Sam2Segmenter(model.to(device).eval(), box_in_crop)

    def segment_frame(frame: np.ndarray) -> np.ndarray:
        mask_logits, _ = segmenter(opencv_baseline.crop_frame(frame, window, crop_shape.size, fill) / np.float32(255))
        return mask_logits

    def run_step() -> int:
        segment_frame(next(frames))
        return 1

    masks = [segment_frame(frame) for frame in clip.frames[:2]]
    for _ in range(config.num_maskmem):  # steps are faster until the memory bank is full
        run_step()
    return Workload(
        outputs={"masks": masks}, run_step=run_step, get_peak_device_bytes=partial(_get_peak_device_bytes, device)
    )


def _configure_backend(device: str) -> None:
    """Enables cuDNN's autotuning and TF32 on a GPU."""
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")


def _get_peak_device_bytes(device: str) -> int | None:
    return torch.cuda.max_memory_allocated() if device == "cuda" else None


def _load_network(config: ModelConfig, tensors: dict[str, np.ndarray], device: str) -> Any:
    _configure_backend(device)
    network: Any = torch_model.Network(config.base, config.adapter)
    network.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
    return network.to(device, memory_format=torch.channels_last)
