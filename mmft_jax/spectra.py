"""Linear maps between band counts.

Three channels are red, green and blue. Any other number of channels is in order of increasing wavelength, and its
lowest, middle and highest thirds correspond to blue, green and red.
"""

import numpy as np
from jaxtyping import Float, Int

RGB_CHANNEL_COUNT = 3


def compute_band_positions(band_count: int) -> Float[np.ndarray, "bands"]:
    """Returns the centre of each of `band_count` channels in the spectral range, from 0 (blue) to 1 (red)."""
    ascending = (np.arange(band_count) + 0.5) / band_count
    return ascending[::-1] if band_count == RGB_CHANNEL_COUNT else ascending


def _select_channels(band_count: int, third_index: int) -> Int[np.ndarray, "n"]:
    """Returns the channel indices in one third of the spectrum, or all indices if that third has no channel."""
    indices = np.flatnonzero(np.floor(3 * compute_band_positions(band_count)) == third_index)
    return indices if indices.size else np.arange(band_count)


def make_resampling_matrix(source_band_count: int, target_band_count: int) -> Float[np.ndarray, "source target"]:
    """Returns the matrix that resamples a spectrum from `source_band_count` to `target_band_count` by area averaging.

    Each third of the spectrum is resampled separately, which preserves the false colour. Resampling from three
    channels repeats each over its third (the input of training step 1); resampling to three gives the false colour.
    """
    matrix = np.zeros((source_band_count, target_band_count))
    for third_index in range(3):
        rows = _select_channels(source_band_count, third_index)
        columns = _select_channels(target_band_count, third_index)
        source_edges = np.linspace(0, 1, rows.size + 1)[:, None]
        target_edges = np.linspace(0, 1, columns.size + 1)
        overlap = np.minimum(source_edges[1:], target_edges[1:]) - np.maximum(source_edges[:-1], target_edges[:-1])
        matrix[np.ix_(rows, columns)] += np.maximum(overlap, 0)
    return (matrix / matrix.sum(axis=0)).astype(np.float32)


def make_false_colour_matrix(band_count: int) -> Float[np.ndarray, "bands 3"]:
    """Returns the matrix that maps `band_count` bands to RGB by averaging each third of the spectrum."""
    return make_resampling_matrix(band_count, RGB_CHANNEL_COUNT)
