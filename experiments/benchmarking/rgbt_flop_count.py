"""Closed-form multiply-add counts of the paper's RGB-thermal tracker.

Only convolutions and matrix products are counted; pooling, sampling and the optimiser are not. Counting the traced
program instead would omit the online update, which runs only on some frames, and would include RoI pooling, which
is implemented with matrix products that the algorithm does not need.
"""

from mmft_jax.rgbt.config import RgbtConfig


def count_frame_multiply_adds(config: RgbtConfig) -> int:
    """Counts the multiply-adds of one frame without an online update: the feature map and all candidate scores."""
    return _count_feature_map(config) + config.loop.candidates.count * (_count_fc4(config) + _count_fc5_fc6(config))


def count_update_multiply_adds(config: RgbtConfig) -> int:
    """Counts the multiply-adds of one online update.

    Each iteration scores a pool of negatives and then takes an SGD step on a batch. The input of fc4 needs no gradient.
    """
    update_config = config.loop.lesson
    fc4 = _count_fc4(config)
    fc5_fc6 = _count_fc5_fc6(config)
    batch_size = update_config.positives + update_config.negatives
    return update_config.iterations * (update_config.pool * (fc4 + fc5_fc6) + batch_size * (2 * fc4 + 3 * fc5_fc6))


def _count_feature_map(config: RgbtConfig) -> int:
    """Counts the multiply-adds from one view to its fused feature map."""
    channels = config.channels
    conv1_side = (config.canvas.size - 7) // 2 + 1
    conv2_side = ((conv1_side - 3) // 2 + 1 - 5) // 2 + 1
    map_side = conv2_side - 6
    cell_count = map_side**2
    stream = conv1_side**2 * 7 * 7 * 3 * 96 + conv2_side**2 * 5 * 5 * 96 * 256 + cell_count * 3 * 3 * 256 * channels

    selection = 2 * (1 + 9) * channels**2
    gates = 3 * channels**2
    transformers = 5 * (6 * channels**2 + 2 * cell_count * channels)

    half_side = (map_side + 1) // 2
    quarter_side = (half_side + 1) // 2
    bottleneck = channels // 4
    scaafm = 9 * bottleneck * (half_side**2 * 4 * channels + 2 * quarter_side**2 * bottleneck + half_side**2)
    return 2 * stream + cell_count * (selection + gates + transformers) + scaafm


def _count_fc4(config: RgbtConfig) -> int:
    return 3 * 3 * 2 * config.channels * config.hidden


def _count_fc5_fc6(config: RgbtConfig) -> int:
    return config.hidden * (config.hidden + 2)
