"""Band reduction (Section 3.1.1): projects a spectral cube to several three-channel views."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from mmft_jax import spectra
from mmft_jax.config import AdapterConfig
from mmft_jax.types import Params

# For each view after the first: the third of the spectrum that it maps to red, green and blue. The permutations differ
# from each other and from false colour's (2, 1, 0), so the views differ even for RGB input.
_VIEW_PERMUTATIONS = ((1, 0, 2), (0, 2, 1), (0, 1, 2), (2, 0, 1))
_PASSBAND_STD = 0.06  # as a fraction of the spectral range


class _KernelNames(NamedTuple):
    """The parameter keys of the two kernels whose shape depends on the band count."""

    linear: str
    hidden: str


def make_initial_kernel(band_count: int, view_count: int) -> Float[np.ndarray, "bands 3*views"]:
    """Returns the initial linear map from `band_count` bands to `view_count` views.

    The first view is false colour. The others are narrow Gaussian passbands that together cover the spectrum.
    """
    extra_count = view_count - 1
    centres = np.ravel([(np.array(_VIEW_PERMUTATIONS[k]) + (k + 0.5) / extra_count) / 3 for k in range(extra_count)])
    passbands = np.exp(-0.5 * ((spectra.compute_band_positions(band_count)[:, None] - centres) / _PASSBAND_STD) ** 2)
    passbands /= passbands.sum(axis=0)
    return np.concatenate([spectra.make_false_colour_matrix(band_count), passbands], axis=1, dtype=np.float32)


def project_bands(cube: Float[Array, "*shape bands"], kernel: Float[Array | np.ndarray, "bands out"]) -> Array:
    """Applies the 1×1 convolution `kernel` to `cube` in full float32 precision, because metamers differ little."""
    return jnp.matmul(cube, kernel, precision="highest")


class BandReduction(nn.Module):
    """Three 1×1 convolutions: a linear map plus a two-layer residual branch whose output is initially zero."""

    config: AdapterConfig

    @nn.compact
    def __call__(self, crop: Float[Array, "h w channels"]) -> Float[Array, "views h w 3"]:
        """Computes the views of `crop`.

        Args:
            crop: Has one of `config.band_counts` channels, or is RGB. RGB is treated as the spectrum in which each
                colour is repeated over its third of the bands.
        """
        view_count = self.config.views
        hidden_width = self.config.reduction_width
        kernels = {
            count: (
                self.param(names.linear, lambda _, count=count: jnp.asarray(make_initial_kernel(count, view_count))),
                self.param(names.hidden, nn.initializers.he_uniform(), (count, hidden_width)),
            )
            for count, names in _make_kernel_names(self.config.band_counts).items()
        }
        hidden_bias = self.param("hidden_bias", nn.initializers.zeros, (hidden_width,))
        output_kernel = self.param("out", nn.initializers.zeros, (hidden_width, 3 * view_count))
        bias = self.param("bias", nn.initializers.zeros, (3 * view_count,))

        band_count = crop.shape[-1]
        if band_count in kernels:
            linear_kernel, hidden_kernel = kernels[band_count]
        else:
            linear_kernel, hidden_kernel = (_resample_kernel(x, band_count) for x in kernels[self.config.bands])
        linear_output = project_bands(crop, linear_kernel)
        residual = project_bands(nn.relu(project_bands(crop, hidden_kernel) + hidden_bias), output_kernel)
        reduced = linear_output + residual + bias
        return jnp.moveaxis(reduced.reshape(*crop.shape[:2], view_count, 3), 2, 0)


def _resample_kernel(kernel: Array, band_count: int) -> Array:
    """Returns the kernel for `band_count` bands that equals resampling them and then applying `kernel`."""
    return project_bands(jnp.asarray(spectra.make_resampling_matrix(band_count, len(kernel))), kernel)


def _make_kernel_names(band_counts: tuple[int, ...]) -> dict[int, _KernelNames]:
    """Maps each band count to its parameter keys. The first has no suffix, because stored runs use those keys."""
    suffixes = {count: "" if count == band_counts[0] else f"_{count}" for count in band_counts}
    return {count: _KernelNames(f"linear{suffix}", f"hidden{suffix}") for count, suffix in suffixes.items()}


def convert_band_counts(params: Params, old_band_counts: tuple[int, ...], new_band_counts: tuple[int, ...]) -> Params:
    """Converts the parameters of a `BandReduction` to other band counts.

    With three or more bands, the output for RGB input is unchanged.

    Args:
        params: The parameters to convert.
        old_band_counts: The `band_counts` of the config that `params` belongs to.
        new_band_counts: The `band_counts` of the result. Kernels for a count that is not in `old_band_counts` are
            resampled from those of `old_band_counts[0]`.
    """
    old_names = _make_kernel_names(old_band_counts)
    converted = {name: params[name] for name in ("hidden_bias", "out", "bias")}
    for band_count, names in _make_kernel_names(new_band_counts).items():
        if band_count in old_names:
            kernels = [params[name] for name in old_names[band_count]]
        else:
            kernels = [_resample_kernel(params[name], band_count) for name in old_names[old_band_counts[0]]]
        converted.update(zip(names, kernels, strict=True))
    return converted
