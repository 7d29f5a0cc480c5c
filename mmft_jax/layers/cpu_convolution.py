"""Equivalent formulations of convolution that XLA's CPU backend runs and differentiates faster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

_DEFAULT_LAYOUT = ("NHWC", "HWIO", "NHWC")
_MIN_MATMUL_CHANNEL_COUNT = 64  # with fewer input channels, XLA's convolution is faster than matrix products
_WINOGRAD_TILE_SIZE = 4
_MIN_WINOGRAD_TILE_COUNT = 48  # with fewer tiles, the kernel transform costs more than Winograd's algorithm saves

_ConvolutionFn = Callable[[Array, Array], Array]


def _slice_taps(images: Array, kernel_size: int, stride: int, dilation: int) -> list[Array]:
    """Returns the slice of `images` that each kernel tap multiplies, in row-major order of the taps."""
    batch_size, height, width, channel_count = images.shape
    row_count = height - dilation * (kernel_size - 1)
    column_count = width - dilation * (kernel_size - 1)
    offsets = range(0, dilation * kernel_size, dilation)
    strides = (1, stride, stride, 1)
    return [
        lax.slice(images, (0, i, j, 0), (batch_size, i + row_count, j + column_count, channel_count), strides)
        for i in offsets
        for j in offsets
    ]


@dataclass(frozen=True)
class Convolution:
    """The geometry of a 2D convolution, identical along both spatial axes, and its implementations."""

    stride: int
    padding: tuple[int, int]
    """Number of zeros before and after each spatial axis."""
    dilation: int

    def apply_with_xla(self, images: Array, kernel: Array, layout: tuple[str, str, str] = _DEFAULT_LAYOUT) -> Array:
        """Calls XLA's convolution. `layout` gives the axis orders of `images`, `kernel` and the output."""
        return lax.conv_general_dilated(
            images,
            kernel,
            window_strides=(self.stride,) * 2,
            padding=[self.padding] * 2,
            rhs_dilation=(self.dilation,) * 2,
            dimension_numbers=layout,
        )

    def apply_on_cpu(
        self, images: Float[Array, "n h w c_in"], kernel: Float[Array, "k k c_in c_out"]
    ) -> Float[Array, "n h_out w_out c_out"]:
        """Convolves `images` with `kernel` by the implementation that is fastest on a CPU for their shapes."""
        prefers_matmul = images.shape[-1] >= _MIN_MATMUL_CHANNEL_COUNT
        tile_count = images[..., 0].size / _WINOGRAD_TILE_SIZE**2
        supports_winograd = len(kernel) == 3 and self == _WINOGRAD_GEOMETRY and images.dtype == jnp.float32
        if prefers_matmul and supports_winograd and tile_count >= _MIN_WINOGRAD_TILE_COUNT:
            return _convolve_winograd(images, kernel)
        forward = self._apply_im2col if prefers_matmul and self.padding == (0, 0) else self.apply_with_xla
        return self._add_custom_jvp(forward)(images, kernel)

    def _apply_im2col(self, images: Array, kernel: Array) -> Array:
        """Convolves by one matrix product, which is faster than XLA's convolution when there is no padding."""
        images = lax.optimization_barrier(images)  # prevents XLA from recomputing `images` for each tap
        patches = jnp.concatenate(_slice_taps(images, len(kernel), self.stride, self.dilation), axis=-1)
        return patches @ kernel.reshape(-1, kernel.shape[-1])

    def _add_custom_jvp(self, forward: _ConvolutionFn) -> _ConvolutionFn:
        """Wraps `forward` with JVP rules whose transposes are convolutions in `_DEFAULT_LAYOUT`.

        Inside a loop, such as gradient accumulation, XLA is up to 80 times slower on a convolution in any other
        layout, and the default gradients use other layouts.
        """

        def compute_image_jvp(tangent: Array, _output: Array, _images: Array, kernel: Array) -> Array:
            return self.apply_with_xla(tangent, kernel.swapaxes(2, 3), ("NHWC", "HWOI", "NHWC"))

        def compute_kernel_jvp(tangent: Array, _output: Array, images: Array, _kernel: Array) -> Array:
            return self.apply_kernel_tangent(images, tangent)

        wrapped = jax.custom_jvp(lambda images, kernel: forward(images, kernel))
        wrapped.defjvps(compute_image_jvp, compute_kernel_jvp)
        return wrapped

    def apply_kernel_tangent(self, images: Array, tangent: Array) -> Array:
        """Convolves `images` with a kernel's `tangent`, in the layout whose transpose is `_DEFAULT_LAYOUT`."""
        output = self.apply_with_xla(images.swapaxes(0, 3), jnp.moveaxis(tangent, 2, 0), ("CHWN", "IHWO", "HWNC"))
        return jnp.moveaxis(output, 2, 0)


_WINOGRAD_GEOMETRY = Convolution(stride=1, padding=(1, 1), dilation=1)


def _make_winograd_transforms() -> list[np.ndarray]:
    """Returns the input, kernel and output transforms of F(4×4, 3×3) (Lavin and Gray, 2016).

    The interpolation points are those with the lowest rounding error.
    """

    def make_vandermonde(column_count: int) -> np.ndarray:
        return np.vstack([np.vander([0, 1, -1, 0.5, -2], column_count, increasing=True), np.eye(column_count)[-1]])

    transforms_1d = (
        np.linalg.inv(make_vandermonde(_WINOGRAD_TILE_SIZE + 2)).T,
        make_vandermonde(3),
        make_vandermonde(_WINOGRAD_TILE_SIZE).T,
    )
    return [np.kron(transform, transform).astype(np.float32) for transform in transforms_1d]


@jax.custom_vjp
def _convolve_winograd(images: Array, kernel: Array) -> Array:
    """Computes a 3×3 convolution of `_WINOGRAD_GEOMETRY` with a quarter of the multiplications."""
    batch_size, height, width, channel_count = images.shape
    tile_size = _WINOGRAD_TILE_SIZE
    point_count = (tile_size + 2) ** 2
    tile_rows = -(-height // tile_size)
    tile_columns = -(-width // tile_size)
    tiled_height = tile_size * tile_rows
    tiled_width = tile_size * tile_columns
    images = jnp.pad(images, ((0, 0), (1, tiled_height + 1 - height), (1, tiled_width + 1 - width), (0, 0)))

    input_transform, kernel_transform, output_transform = _make_winograd_transforms()
    taps = _slice_taps(images, kernel_size=tile_size + 2, stride=tile_size, dilation=1)
    tiles = input_transform @ jnp.stack(taps).reshape(point_count, -1)
    kernel = kernel_transform @ kernel.reshape(9, -1)
    products = tiles.reshape(point_count, -1, channel_count) @ kernel.reshape(point_count, channel_count, -1)
    output = output_transform @ products.reshape(point_count, -1)
    output = output.reshape(tile_size, tile_size, batch_size, tile_rows, tile_columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return output.reshape(batch_size, tiled_height, tiled_width, -1)[:, :height, :width]


def _winograd_backward(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    """The gradient with respect to the images is a convolution with the flipped and transposed kernel."""
    images, kernel = inputs
    transposed = jax.linear_transpose(partial(_WINOGRAD_GEOMETRY.apply_kernel_tangent, images), kernel)
    (kernel_gradient,) = transposed(cotangent)
    return _convolve_winograd(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), kernel_gradient


_convolve_winograd.defvjp(lambda *inputs: (_convolve_winograd(*inputs), inputs), _winograd_backward)
