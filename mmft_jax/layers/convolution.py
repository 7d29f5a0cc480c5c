"""Convolution and pooling, in the forms that XLA runs and differentiates fastest."""

import itertools
from functools import reduce

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.layers.cpu_convolution import Convolution


def convolve(
    images: Float[Array, "n h w c_in"],
    kernel: Float[Array, "k k c_in c_out"],
    stride: int = 1,
    dilation: int = 1,
    padded: bool = True,
) -> Float[Array, "n h_out w_out c_out"]:
    """Computes a 2D convolution.

    Args:
        images: The input batch.
        kernel: A square kernel of odd size.
        stride: Stride along both spatial axes.
        dilation: Kernel dilation along both spatial axes.
        padded: Whether to zero-pad symmetrically by half the dilated kernel size, as PyTorch does.
    """
    _, height, width, channel_count = images.shape
    if kernel.shape[0] == 1:
        rows = lax.slice_in_dim(images, 0, None, stride, axis=1)
        return lax.slice_in_dim(rows, 0, None, stride, axis=2) @ kernel[0, 0]
    if padded and stride == 2 and dilation == 1 and channel_count <= 4 and height % 2 == width % 2 == 0:
        return _convolve_space_to_depth(images, kernel)
    padding = dilation * (kernel.shape[0] // 2) if padded else 0
    return _dispatch_convolution(images, kernel, Convolution(stride, (padding, padding), dilation))


def _convolve_space_to_depth(images: Array, kernel: Array) -> Array:
    """Computes a stride-2 convolution as a stride-1 convolution over 2×2 pixel blocks.

    MMFT differentiates the stem with respect to its three input channels, which is several times faster in this form.
    """

    def space_to_depth(x: Array) -> Array:
        n, h, w, c = x.shape
        return x.reshape(n, h // 2, 2, w // 2, 2, c).swapaxes(2, 3).reshape(n, h // 2, w // 2, 4 * c)

    radius = kernel.shape[0] // 2
    kernel_padding = (radius % 2, 1 - radius % 2)  # one row and one column of zeros align the taps with the blocks
    kernel = jnp.pad(kernel, (kernel_padding, kernel_padding, (0, 0), (0, 0)))
    kernel = jnp.moveaxis(space_to_depth(jnp.moveaxis(kernel, -1, 0)), 0, -1)
    convolution = Convolution(stride=1, padding=((radius + 1) // 2, radius // 2), dilation=1)
    return _dispatch_convolution(space_to_depth(images), kernel, convolution)


def _dispatch_convolution(images: Array, kernel: Array, convolution: Convolution) -> Array:
    return lax.platform_dependent(images, kernel, cpu=convolution.apply_on_cpu, default=convolution.apply_with_xla)


def interleave_zeros(images: Float[Array, "n h w c"], output_size: tuple[int, ...]) -> Float[Array, "n h_out w_out c"]:
    """Inserts zeros between pixels, so that a following convolution is a transposed convolution of stride 2.

    Args:
        images: The input batch.
        output_size: Output height and width. The bottom and right edges are zero-padded to reach them.
    """
    spatial_padding = [
        (0, output_length - (2 * input_length - 1), 1)
        for output_length, input_length in zip(output_size, images.shape[1:3], strict=True)
    ]
    return lax.pad(images, jnp.zeros((), images.dtype), [(0, 0, 0), *spatial_padding, (0, 0, 0)])


def correlate_depthwise(image: Float[Array, "h w c"], kernel: Float[Array, "k k c"]) -> Float[Array, "h w c"]:
    """Cross-correlates each channel of the zero-padded `image` with the same channel of the odd-sized `kernel`.

    On a CPU, the gradient of a sum of shifted products is ten times faster than that of a grouped convolution.
    """
    height, width, _ = image.shape
    kernel_size = len(kernel)
    padded = jnp.pad(image, [(kernel_size // 2, kernel_size // 2)] * 2 + [(0, 0)])
    shifts = itertools.product(range(kernel_size), repeat=2)
    return reduce(jnp.add, (padded[i : i + height, j : j + width] * kernel[i, j] for i, j in shifts))


def max_pool(images: Float[Array, "n h w c"], padded: bool = True) -> Float[Array, "n h_out w_out c"]:
    """Applies 3×3 max pooling at stride 2 to `images`, with one pixel of padding if `padded`.

    On a CPU, the gradient of strided slices is ten times faster than that of `reduce_window`.
    """
    x = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf) if padded else images
    for axis in (1, 2):
        taps = [lax.slice_in_dim(x, start, start + x.shape[axis] - 2, stride=2, axis=axis) for start in range(3)]
        x = reduce(jnp.maximum, taps)
    return x


class Conv(nn.Module):
    """A convolution with a bias. `stride`, `dilation` and `padded` are those of `convolve`."""

    features: int
    """Number of output channels."""
    kernel_size: int
    stride: int = 1
    dilation: int = 1
    padded: bool = True
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n h w c"]) -> Float[Array, "n h_out w_out features"]:
        kernel_shape = (self.kernel_size, self.kernel_size, images.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), kernel_shape).astype(self.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,)).astype(self.dtype)
        return convolve(images.astype(self.dtype), kernel, self.stride, self.dilation, self.padded) + bias


class ConvNorm(nn.Module):
    """A padded convolution followed by BatchNorm, whose statistics are frozen and folded into `scale` and `bias`.

    No example's output depends on the rest of its batch, so neither the device count nor gradient
    accumulation changes a training run.
    """

    features: int
    """Number of output channels."""
    kernel_size: int
    stride: int = 1
    dilation: int = 1
    initial_scale: float = 1.0
    """Initial value of the `scale` parameter."""
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n h w c"]) -> Float[Array, "n h_out w_out features"]:
        kernel_shape = (self.kernel_size, self.kernel_size, images.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), kernel_shape)
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), (self.features,))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        x = convolve(images.astype(self.dtype), kernel.astype(self.dtype), self.stride, self.dilation)
        return x * scale.astype(self.dtype) + bias.astype(self.dtype)
