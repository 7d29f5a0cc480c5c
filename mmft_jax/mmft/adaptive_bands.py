"""A band reduction that is fitted to one target in the first frame, without training.

A linear map predicts the target's spectra from their false colour. Its residual is near zero on the target, but not
on a distractor of another material. Adding the residual to the false colour preserves the target's colour and changes
that of everything else. The paper's discussion proposes such an adaptive band selection.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from mmft_jax import spectra

# Standard deviations of the colour change: the intended one on the background, and the maximum on the target, where
# it comes from noise, model error and illumination changes.
_BACKGROUND_SHIFT_STD = 0.2
_MAX_TARGET_SHIFT_STD = 0.015
# Gaussian priors on unobserved background spectra and on changes of the illuminant's spectrum. A standard deviation
# is a fraction of the target's brightness, and a correlation length is a fraction of the sensor's spectral range.
_UNOBSERVED_STD = 0.1
_UNOBSERVED_CORRELATION_LENGTH = 0.15
_ILLUMINANT_STD = 0.03
_ILLUMINANT_CORRELATION_LENGTH = 0.5
_MIN_NOISE_STD = 1e-3


def fit_view_projection(cube: Float[Array, "h w bands"], target_mask: Float[Array, "h w"]) -> Float[Array, "bands 3"]:
    """Fits a projection from spectra to RGB that separates the target from its background.

    Args:
        cube: The first frame's crop.
        target_mask: The weight of each pixel as part of the target, in the range [0, 1].

    Returns:
        The matrix that maps a spectrum to its colour in the view.
    """
    band_count = cube.shape[-1]
    pixels = cube.reshape(-1, band_count)
    to_rgb = spectra.make_false_colour_matrix(band_count)
    identity = np.eye(band_count, dtype=np.float32)
    noise_covariance = _MIN_NOISE_STD**2 * identity
    positions = spectra.compute_band_positions(band_count)

    def make_gaussian_kernel(correlation_length: float) -> np.ndarray:
        return np.exp(-0.5 * (np.subtract.outer(positions, positions) / correlation_length) ** 2)

    def compute_second_moments(weights: Array) -> Array:
        return pixels.T * weights.ravel() @ pixels / jnp.maximum(weights.sum(), 1)

    with jax.default_matmul_precision("highest"):
        target_moments = compute_second_moments(target_mask) + noise_covariance
        unobserved_variance = _UNOBSERVED_STD**2 * jnp.trace(target_moments) / band_count
        unobserved_moments = unobserved_variance * make_gaussian_kernel(_UNOBSERVED_CORRELATION_LENGTH)
        illuminant_moments = 1 + _ILLUMINANT_STD**2 * make_gaussian_kernel(_ILLUMINANT_CORRELATION_LENGTH)
        rgb_to_spectrum = jnp.linalg.solve(to_rgb.T @ target_moments @ to_rgb, to_rgb.T @ target_moments)
        to_residual = identity - to_rgb @ rgb_to_spectrum
        target_covariance = to_residual.T @ (target_moments * illuminant_moments) @ to_residual + noise_covariance
        background_moments = compute_second_moments(1 - target_mask) + unobserved_moments
        background_covariance = to_residual.T @ background_moments @ to_residual

        # The generalised eigenvectors with the highest ratio of background to target residual variance, scaled to
        # unit variance on the target.
        whitening = jnp.linalg.inv(jnp.linalg.cholesky(target_covariance)).T
        variance_ratios, directions = jnp.linalg.eigh(whitening.T @ background_covariance @ whitening)
        variance_ratios = jnp.maximum(variance_ratios[-spectra.RGB_CHANNEL_COUNT :], 1)
        gains = jnp.minimum(_BACKGROUND_SHIFT_STD / jnp.sqrt(variance_ratios), _MAX_TARGET_SHIFT_STD)
        gains *= 1 - 1 / variance_ratios
        return to_rgb + to_residual @ whitening @ directions[:, -spectra.RGB_CHANNEL_COUNT :] * gains
