"""Refines a transform, and measures the evidence for it, from the local correlation of tiles."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Float32

from data_pipelines.registration.features import Fields, LayerStack, compute_orientation_fields
from data_pipelines.registration.geometry import Homography, Size, build_resize, build_translation, get_size

_TILE_SIZE = 16
_TILE_CENTRE = _TILE_SIZE // 2
_PEAK_RADIUS = 2
_MIN_Z_SCORE = 2.0
_STEP_SIZES = (1.5, 1.0, 0.7, 0.5, 0.3, 0.15)  # pixels
_STEP_DIRECTIONS = np.array(list(product((0, -1, 1), repeat=5)), np.float32)
_DEFORMATION_PENALTY = 0.005
_DFT_MATRIX = np.fft.fft(np.eye(_TILE_SIZE)).astype(np.complex64)


class Match(NamedTuple):
    transform: Homography
    """From the thermal to the visible grid of the stacks that the matcher was built from."""
    evidence: float
    """The margin of the correlation peak over the best other offset. It is about 0 for unrelated videos."""


class TileMatcher:
    """Matches two videos at one resolution.

    Each tile's correlation is divided by its standard deviation over offsets, so that one region of high contrast,
    such as on-screen text, cannot outweigh the rest of the frame.
    """

    def __init__(self, visible: LayerStack, thermal: LayerStack, size: Size) -> None:
        """`visible` and `thermal` have the same size, and `size` is a multiple of the tile size."""
        self._size = size
        self._to_grid = build_resize(get_size(visible.mask), size)
        self._thermal = thermal.resize(size)
        self._visible_spectra = _compute_tile_spectra(compute_orientation_fields(visible.resize(size))).conj()
        rows, columns = np.mgrid[: size[1] // _TILE_SIZE, : size[0] // _TILE_SIZE].reshape(2, -1)
        self._radius = max(size) / 2
        x = ((columns + 0.5) * _TILE_SIZE - size[0] / 2) / self._radius
        y = ((rows + 0.5) * _TILE_SIZE - size[1] / 2) / self._radius
        zeros = np.zeros_like(x)
        ones = np.ones_like(x)
        # The displacement of each tile for a unit of x offset, y offset, zoom, aspect ratio and rotation.
        self._basis = np.array([[ones, zeros, x, x, -y], [zeros, ones, y, -y, x]], np.float32)

    def refine_transform(self, transform: Homography) -> Match:
        """Returns the best transform within a few grid pixels of `transform`."""
        grid_transform = self._to_grid @ transform @ np.linalg.inv(self._to_grid)
        scores = self._correlate_tiles(grid_transform)
        parameters = np.zeros(5, np.float32)
        for step_size in _STEP_SIZES:
            trials = parameters + step_size * _STEP_DIRECTIONS
            totals = _sample_scores(scores, trials @ self._basis).sum(axis=1)
            penalties = _DEFORMATION_PENALTY * np.sqrt(len(scores)) * np.square(trials[:, 3:]).sum(axis=1)
            parameters = trials[np.argmax(totals - penalties)]
        zoom, aspect, rotation = parameters[2:] / self._radius
        residual = np.array(
            [[1 + zoom + aspect, -rotation, parameters[0]], [rotation, 1 + zoom - aspect, parameters[1]], [0, 0, 1]]
        )
        from_centre = build_translation(self._size[0] / 2, self._size[1] / 2)
        refined = from_centre @ np.linalg.inv(residual) @ np.linalg.inv(from_centre) @ grid_transform
        evidence = _measure_evidence(scores, parameters @ self._basis, row_count=self._size[1] // _TILE_SIZE)
        return Match(np.linalg.inv(self._to_grid) @ refined @ self._to_grid, evidence)

    def _correlate_tiles(self, grid_transform: Homography) -> Float32[np.ndarray, "tiles size size"]:
        """Returns each tile's score for each offset of its thermal content. The offset 0 is at `_TILE_CENTRE`."""
        fields = compute_orientation_fields(self._thermal.warp(grid_transform, self._size))
        products = _compute_tile_spectra(fields) * self._visible_spectra
        scores = np.zeros(products.shape[1:], np.float32)
        for group in (products[:1], products[1:]):
            surfaces = (_DFT_MATRIX.conj() @ group.sum(axis=0) @ _DFT_MATRIX.conj()).real
            deviations = surfaces.std(axis=(1, 2), keepdims=True)
            z_scores = surfaces / (deviations + 0.1 * deviations.mean() + 1e-6)
            # The softplus approximates the log-likelihood ratio when only some tiles match.
            group_scores = np.log1p(np.exp(z_scores - _MIN_Z_SCORE))
            scores += group_scores - group_scores.mean(axis=(1, 2), keepdims=True)
        return np.fft.fftshift(scores, axes=(1, 2))


def round_to_tiles(size: Size, max_pixel_count: int) -> Size:
    """Returns a multiple of the tile size that is close to `size`, reduced to about `max_pixel_count` pixels."""
    scale = min(1.0, np.sqrt(max_pixel_count / (size[0] * size[1])))
    width, height = (max(2, round(length * scale / _TILE_SIZE)) * _TILE_SIZE for length in size)
    return width, height


def _compute_tile_spectra(fields: Fields) -> np.ndarray:
    layer_count, height, width = fields.shape
    tiles = fields.reshape(layer_count, height // _TILE_SIZE, _TILE_SIZE, width // _TILE_SIZE, _TILE_SIZE)
    # For transforms this short, matrix products are faster than an FFT.
    return _DFT_MATRIX @ tiles.swapaxes(2, 3).reshape(layer_count, -1, _TILE_SIZE, _TILE_SIZE) @ _DFT_MATRIX


def _sample_scores(
    scores: Float32[np.ndarray, "tiles size size"], offsets: Float[np.ndarray, "2 trials tiles"]
) -> Float32[np.ndarray, "trials tiles"]:
    """Interpolates each tile's score at `offsets`."""
    x, y = (offsets + _TILE_CENTRE).clip(1, _TILE_SIZE - 2).astype(np.float32)
    y += _TILE_SIZE * np.arange(len(scores), dtype=np.float32)
    return cv2.remap(scores.reshape(-1, _TILE_SIZE), x, y, cv2.INTER_CUBIC)


def _measure_evidence(
    scores: Float32[np.ndarray, "tiles size size"], offsets: Float[np.ndarray, "2 tiles"], row_count: int
) -> float:
    """Compares the total score at `offsets` with that at other offsets, which a line or a periodic pattern equals."""
    shifts = np.mgrid[-5:6, -5:6].reshape(2, -1)
    samples = _sample_scores(scores, offsets[:, None] + shifts[..., None])
    row_totals = np.sort(samples.reshape(len(samples), row_count, -1).sum(axis=2), axis=1)
    # The best rows of tiles are clipped, so that lines of on-screen text alone are no evidence.
    totals = np.minimum(row_totals, row_totals[:, [-1 - row_count // 4]]).sum(axis=1)
    distances = np.linalg.norm(shifts, axis=0)
    return float((totals[distances == 0][0] - totals[distances > _PEAK_RADIUS].max()) / np.sqrt(len(scores)))
