"""Smooth reflectance spectra and their metamers."""

import numpy as np
from jaxtyping import Float

from mmft_jax import spectra

_HARMONICS = np.arange(9)
# With these amplitudes, a typical spectrum has about the curvature of the more saturated measured paints.
_HARMONIC_STDS = 1.8 * np.exp(-0.5 * (_HARMONICS / 2.5) ** 2)
_NEWTON_STEP_COUNT = 25


def sample_colours(rng: np.random.Generator, *, count: int, saturation: float) -> Float[np.ndarray, "count 3"]:
    """Samples `count` RGB colours whose channels deviate from a random grey with standard deviation `saturation`."""
    grey = rng.uniform(0.12, 0.8, (count, 1))
    return np.clip(grey + saturation * rng.standard_normal((count, 3)), 0.06, 0.9)


def sample_spectra(
    rng: np.random.Generator, colours: Float[np.ndarray, "count 3"], bands: int
) -> Float[np.ndarray, "count bands"]:
    """Samples smooth spectra of `bands` values in [0, 1] whose false colours equal `colours`.

    Two calls with the same `colours` return metamers, which are identically distributed.
    """
    if bands <= spectra.RGB_CHANNEL_COUNT:
        return colours @ spectra.make_resampling_matrix(spectra.RGB_CHANNEL_COUNT, bands)
    positions = spectra.compute_band_positions(bands)
    phases = rng.uniform(0, 2 * np.pi, (len(colours), _HARMONICS.size, 1))
    amplitudes = _HARMONIC_STDS * rng.standard_normal((len(colours), _HARMONICS.size))
    logits = np.einsum("nk,nkb->nb", amplitudes, np.cos(np.pi * _HARMONICS[:, None] * positions + phases))
    # Newton's method solves for the weights of three broad Gaussians, one for each colour channel.
    basis = np.exp(
        -0.5 * ((positions - spectra.compute_band_positions(spectra.RGB_CHANNEL_COUNT)[:, None]) / 0.16) ** 2
    )
    projection = spectra.make_false_colour_matrix(bands)
    for _ in range(_NEWTON_STEP_COUNT):
        reflectance = 1 / (1 + np.exp(-logits))
        jacobian = np.einsum("bc,nb,kb->nck", projection, reflectance * (1 - reflectance), basis)
        step = np.linalg.solve(jacobian, (colours - reflectance @ projection)[..., None])[..., 0]
        logits += step / np.maximum(abs(step).max(axis=1, keepdims=True), 1) @ basis
    return 1 / (1 + np.exp(-logits))
