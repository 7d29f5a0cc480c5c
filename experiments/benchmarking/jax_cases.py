"""The JAX workloads. They time `LiveTracker`, and the same step function that the training commands run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mmft_jax
from experiments.benchmarking import rgbt_flop_count
from experiments.benchmarking.harness import Workload
from experiments.benchmarking.inputs import Clip
from experiments.common import runtime
from mmft_jax.bases.sam2 import masks
from mmft_jax.bases.sam2.memory import MemoryBank
from mmft_jax.bases.sam2.network import Sam2
from mmft_jax.config import ModelConfig
from mmft_jax.flop_count import count_multiply_adds
from mmft_jax.initialisation import init_params
from mmft_jax.mmft.network import ADAPTER, build
from mmft_jax.models.tracker import Tracker
from mmft_jax.pair import Pair
from mmft_jax.rgbt import network as rgbt
from mmft_jax.rgbt.config import RgbtConfig
from mmft_jax.rgbt.tracker import RgbtTracker
from mmft_jax.tracking.live import LiveTracker
from mmft_jax.training import loop
from mmft_jax.training.optimiser import build_optimiser
from mmft_jax.training.recipes import RECIPES
from mmft_jax.training.step import TrainState
from mmft_jax.types import Params
from mmft_jax.weights.transt import convert_transt


def describe_device(precision: runtime.Precision) -> dict[str, str]:
    """Returns the default backend, its device model, and the dtype that `precision` selects on it."""
    return {
        "backend": jax.default_backend(),
        "device": jax.local_devices()[0].device_kind,
        "precision": runtime.choose_precision(precision),
    }


def create_matmul_workload(precision: runtime.Precision) -> Workload:
    """Creates a workload of large matrix products in `precision`. Its item is one floating-point operation."""
    dtype = runtime.choose_precision(precision)
    side = 2048 if jax.default_backend() == "cpu" else 8192
    left = jnp.ones((side // 2, side), dtype) / 3
    right = jnp.ones((side, side), dtype) / 7
    matmul = jax.jit(jnp.matmul)

    def run_step() -> int:
        return 2 * side * matmul(left, right).block_until_ready().size

    return Workload(outputs={}, run_step=run_step)


def create_tracking_workload(
    config: ModelConfig, tensors: dict[str, np.ndarray], clip: Clip, precision: runtime.Precision
) -> Workload:
    """Creates a workload whose step tracks one frame with TransT or MMFT.

    Args:
        config: The model.
        tensors: State dict of `torch_model.Network`.
        clip: The frames to track.
        precision: Selects the compute dtype.
    """
    tracker = Tracker(build(config, runtime.choose_precision(precision)))
    params = jax.device_put(_convert_torch_tensors(config, tensors))
    live_tracker, workload = _start_tracking(tracker, params, clip)

    @jax.jit
    def predict_tokens(params: Params, state: Any, frame: Array) -> tuple[Array, Array]:
        network: Any = tracker.network.bind({"params": params})
        return network.base.predict_tokens(state.memory, network.encode(tracker.crop_search(state, frame).pixels))

    logits, boxes = predict_tokens(params, live_tracker.state, clip.frames[1])
    return replace(workload, outputs={"logits": logits, "boxes": boxes})


def create_training_workload(
    config: ModelConfig, tensors: dict[str, np.ndarray], batch: Pair, precision: runtime.Precision
) -> Workload:
    """Creates a workload whose step is one `pretrain_rgb` update.

    Args:
        config: The model.
        tensors: State dict of `torch_model.Network`.
        batch: The pairs, which are transferred to the device in each step.
        precision: Selects the compute dtype.
    """
    network = build(config, runtime.choose_precision(precision))
    recipe = RECIPES["mmft", "pretrain_rgb"]
    params = _convert_torch_tensors(config, tensors)
    update, validate, replicate = loop.build_step_functions(recipe, network, accumulation=1)
    state = TrainState.create({name: params.pop(name) for name in ADAPTER}, build_optimiser(recipe))
    state, frozen_params = replicate((state, params))
    initial_loss = validate(frozen_params | state.params, loop.shard_batch(batch))["loss"]
    key = jax.random.key(0)

    def run_step() -> int:
        nonlocal state
        state, metrics = update(state, frozen_params, loop.shard_batch(batch), key)
        jax.block_until_ready(metrics)
        return len(batch.search)

    def count_flops() -> float:
        sharded_batch = loop.shard_batch(batch)
        return 2 * count_multiply_adds(update, state, frozen_params, sharded_batch, key) / len(sharded_batch.search[0])

    return Workload(
        outputs={"loss": initial_loss},
        run_step=run_step,
        get_peak_device_bytes=_get_peak_device_bytes,
        count_flops=count_flops,
    )


def segment_crops(
    base: Sam2, params: Params, crops: Iterable[Any], initial_box: np.ndarray
) -> Iterator[tuple[Array, Array]]:
    """Runs SAM 2.1 with transformers' rules: the mask of highest predicted IoU is selected, and every frame is stored.

    Args:
        base: The network.
        params: Parameters of `base`.
        crops: RGB images with white at 1.
        initial_box: `x, y, w, h` of the target, as fractions of the first crop.

    Yields:
        The mask logits and the object score of each crop.
    """
    sizes = base.config.sizes

    @jax.jit
    def segment_crop(
        params: Params, memory_bank: MemoryBank | None, pixels: Array
    ) -> tuple[MemoryBank, tuple[Array, Array]]:
        network: Sam2 = base.bind({"params": params})
        features = jax.tree.map(lambda x: x[0], network.encode(pixels[None]))
        if memory_bank is None:
            candidates = network.decode_prompt(features, jnp.asarray(initial_box))
        else:
            candidates = network.propose_masks(memory_bank, features)
        best_index = 1 + candidates.predicted_ious[1:].argmax()
        logits = masks.upsample_logits(candidates.masks[best_index])
        if memory_bank is None:
            entry = network.encode_memory(features, (logits > 0).astype(jnp.float32), candidates.tokens[best_index])
            memory_bank = MemoryBank.from_first_frame(entry, sizes.frames, sizes.pointers)
        else:
            entry = network.encode_memory(features, jax.nn.sigmoid(logits), candidates.tokens[best_index])
            memory_bank = memory_bank.add_entry(entry, jnp.array(True))
        return memory_bank, (candidates.masks[best_index], candidates.object_score_logit)

    memory_bank = None
    for pixels in crops:
        memory_bank, outputs = segment_crop(params, memory_bank, pixels)
        yield outputs


def create_sam2_workload(source: str, clip: Clip, precision: runtime.Precision) -> Workload:
    """Creates a workload whose step tracks one frame with `mmft-sam2`.

    Args:
        source: Directory or Hugging Face name of the SAM 2.1 weights.
        clip: The frames to track.
        precision: Selects the compute dtype.
    """
    tracker: Any
    tracker, params = mmft_jax.load("mmft-sam2", base_weights=source, dtype=runtime.choose_precision(precision))
    live_tracker, workload = _start_tracking(tracker, params, clip)
    crops = [tracker.crop_search(live_tracker.state, frame).pixels for frame in clip.frames[:2]]
    box_in_crop = tracker.crop_template(clip.frames[0], clip.initial_box).box_in_crop
    mask_logits = [logits for logits, _ in segment_crops(tracker.network.base, params["base"], crops, box_in_crop)]
    return replace(workload, outputs={"masks": mask_logits})


def create_rgbt_workload(config: RgbtConfig, clip: Clip, precision: runtime.Precision) -> Workload:
    """Creates a workload whose step tracks frames up to and including the next online update.

    Args:
        config: The model. The paper's network has no shipped weights, so it gets random ones.
        clip: The frames to track.
        precision: Selects the compute dtype.
    """
    network = rgbt.RgbtNetwork(config, runtime.choose_precision(precision))
    is_paper_model = config.streams == "vgg-m"
    params = init_params(network, jax.random.key(0)) if is_paper_model else mmft_jax.load(config.name)[1]
    live_tracker, frame_workload = _start_tracking(RgbtTracker(network), params, clip)
    update_intervals = []

    def run_step() -> int:
        frame_count = frame_workload.run_step()
        while live_tracker.state is not None and live_tracker.state.frames_since_update:
            frame_count += frame_workload.run_step()
        update_intervals.append(frame_count)
        return frame_count

    def count_flops() -> float:
        update_flops = 2 * rgbt_flop_count.count_update_multiply_adds(config) / float(np.median(update_intervals))
        if is_paper_model:
            return 2 * rgbt_flop_count.count_frame_multiply_adds(config) + update_flops
        return frame_workload.count_flops() + update_flops

    return replace(frame_workload, run_step=run_step, count_flops=count_flops)


def _get_peak_device_bytes() -> int | None:
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def _start_tracking(tracker: Any, params: Params, clip: Clip) -> tuple[LiveTracker, Workload]:
    """Initialises a `LiveTracker` on `clip`, and returns it with a workload whose step tracks one frame."""
    live_tracker = LiveTracker(tracker, params)
    live_tracker.init(clip.frames[0], clip.initial_box)
    frames = clip.cycle_frames()

    def run_step() -> int:
        live_tracker.update(next(frames))  # copies the result to the host, and so waits for the device
        return 1

    def count_flops() -> float:
        return 2 * count_multiply_adds(tracker.step, params, live_tracker.state, clip.frames[0])

    workload = Workload(
        outputs={}, run_step=run_step, get_peak_device_bytes=_get_peak_device_bytes, count_flops=count_flops
    )
    return live_tracker, workload


def _convert_torch_tensors(config: ModelConfig, tensors: dict[str, np.ndarray]) -> Params:
    """Converts the state dict of `torch_model.Network` to Flax parameters."""

    def get_weight(name: str) -> np.ndarray:
        return tensors[f"adapter.{name}.weight"].squeeze().T

    def get_bias(name: str) -> np.ndarray:
        return tensors[f"adapter.{name}.bias"]

    params = {"base": convert_transt(tensors, config.base)}
    if not config.adapter:
        return params
    torch_names = {"query": "query", "out": "out"}
    for index in range(config.adapter.views + 1):
        torch_names[f"key_{index}"] = f"keys.{index}"
        torch_names[f"value_{index}"] = f"values.{index}"
    band_reduction = {
        "linear": get_weight("linear"),
        "bias": get_bias("linear"),
        "hidden": get_weight("hidden"),
        "hidden_bias": get_bias("hidden"),
        "out": get_weight("correction"),
    }
    fusion = {
        "weights": tensors["adapter.weights"],
        "attention": {name: {"kernel": get_weight(torch_name)} for name, torch_name in torch_names.items()},
        "mlp": {
            "dense_0": {"kernel": get_weight("mlp.0"), "bias": get_bias("mlp.0")},
            "dense_1": {"kernel": get_weight("mlp.3"), "bias": get_bias("mlp.3")},
        },
        **{name: {"scale": get_weight(name), "bias": get_bias(name)} for name in ("attention_norm", "mlp_norm")},
    }
    return params | {"band_reduction": band_reduction, "fusion": fusion}
