"""The layers of the RGB-thermal network (Section 3.1), from views to the pooled features of boxes."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax import boxes, crop
from mmft_jax.errors import InputError
from mmft_jax.layers.roi_pool import roi_pool
from mmft_jax.rgbt.classifier import SharedLayers
from mmft_jax.rgbt.config import RgbtConfig
from mmft_jax.rgbt.fsem import FSEM
from mmft_jax.rgbt.fusion import RgbtFusion
from mmft_jax.rgbt.refiner import GRID_BIN_COUNT, GRID_SCALE, Refiner
from mmft_jax.rgbt.scaafm import SCAAFM
from mmft_jax.rgbt.streams import STRIDE, ResNetStreams, VggStreams

FeatureMap = Float[Array, "h w channels"]
Box = Float[Array, "4"]

_SAMPLE_BIN_COUNT = 3
_SAMPLE_SCALE = 1.2
_TEMPLATE_BIN_COUNT = 5  # the side of VGG-M's output for a 107-pixel input
_MIN_ROI_SIZE = 0.1  # in feature cells
_INITIAL_GAIN = 0.1


class ViewFeatures(NamedTuple):
    """A feature map, with the region of the frame that its view covers."""

    features: FeatureMap
    window: Box


class RgbtFeatureNetwork(nn.Module):
    """Defines all parameters of `RgbtNetwork`, and the methods that tracking and the losses call.

    Boxes and windows are `x, y, w, h` in frame pixels. The parameters under `base` are frozen in training.
    """

    config: RgbtConfig
    dtype: DTypeLike = jnp.float32
    fusion: nn.Module | None = None
    """The module of `config.fusion`: an `RgbtFusion`, or a `mmft_jax.Fusion` of two views."""

    def setup(self) -> None:
        config = self.config
        if config.fusion and self.fusion is None:
            raise InputError(f"the config has fusion={config.fusion!r}: its network must come from the model family")
        if config.streams == "vgg-m":
            self.streams: VggStreams | ResNetStreams = VggStreams(config.channels, self.dtype)
        else:
            self.base = ResNetStreams.make_backbone(self.dtype)
            self.streams = ResNetStreams(self.base, config.channels, self.dtype)
        self.fsem = FSEM(self.dtype)
        self.scaafm = SCAAFM(self.dtype)
        self.gain = self.param("gain", nn.initializers.constant(_INITIAL_GAIN), (2 * config.channels,))
        self.shared = SharedLayers(config.hidden, config.dropout, self.dtype)
        self.refiner = Refiner(self.dtype)
        if config.domains:
            self.fc6 = self.param("fc6", nn.initializers.normal(0.01), (config.domains, config.hidden + 1, 2))

    def encode_views(self, pixels: Float[Array, "n size size 4"]) -> Float[Array, "n h w channels"]:
        """Computes F1 of the views `pixels`: the visible stream's channels, followed by the thermal stream's."""
        return self.streams(pixels)

    def enhance_features(self, primary: FeatureMap) -> FeatureMap:
        """Computes F2 by adding FSEM's output to each stream of `primary` (F1). Without FSEM, F2 is F1."""
        if not self.config.fsem:
            return primary
        visible, thermal = jnp.split(primary, 2, axis=-1)
        return primary + jnp.tile(self.fsem(visible, thermal), 2)

    def pool_template(self, primary: ViewFeatures, box: Box) -> Float[Array, "5 5 channels"]:
        """Computes F3 by pooling the target's `box` from `primary`, the first frame's F1."""
        return self._pool_regions(primary, box[None], _TEMPLATE_BIN_COUNT, scale=1.0)[0]

    def fuse_features(
        self, primary: FeatureMap, template: Float[Array, "5 5 channels"], train: bool = False
    ) -> FeatureMap:
        """Computes F4 of Eq. 15, or F2 + F1 without SCAAFM.

        The added branch has a learnable gain with a small initial value, so that initially F4 is close to F1.

        Args:
            primary: F1 of the search view.
            template: F3, the result of `pool_template`.
            train: Whether to enable the dropout of a custom fusion.
        """
        enhanced = self.enhance_features(primary)
        if self.fusion is not None:
            branch = self._apply_custom_fusion(primary, enhanced, template, train)
        else:
            branch = self.scaafm(primary, enhanced, template) if self.config.scaafm else enhanced
        return self.gain.astype(self.dtype) * branch + primary

    def _apply_custom_fusion(
        self, primary: FeatureMap, enhanced: FeatureMap, template: Float[Array, "5 5 channels"], train: bool
    ) -> FeatureMap:
        """A fusion of views receives the two halves of F2, and its output is added to each stream."""
        assert self.fusion is not None
        if isinstance(self.fusion, RgbtFusion):
            branch = self.fusion(primary, enhanced, template)
            expected_shape = primary.shape
        else:
            views = jnp.stack(jnp.split(enhanced, 2, axis=-1))
            branch = self.fusion(views, train)
            expected_shape = views.shape[1:]
        if branch.shape != expected_shape:
            raise InputError(
                f"the fusion {self.config.fusion!r} must return shape {expected_shape}, got {branch.shape}"
            )
        return jnp.tile(branch, primary.shape[-1] // branch.shape[-1]).astype(primary.dtype)

    def pool_samples(self, fused: ViewFeatures, regions: Float[Array, "n 4"]) -> Float[Array, "n features"]:
        """Pools the input of fc4 for each box in `regions` from `fused` (F4)."""
        return self._pool_regions(fused, regions, _SAMPLE_BIN_COUNT, _SAMPLE_SCALE).reshape(len(regions), -1)

    def pool_grids(self, fused: ViewFeatures, regions: Float[Array, "n 4"]) -> Float[Array, "n bins bins depth"]:
        """Pools the input of the refiner for each box in `regions` from `fused` (F4)."""
        descriptors = ViewFeatures(self.refiner.compute_descriptors(fused.features), fused.window)
        return self._pool_regions(descriptors, regions, GRID_BIN_COUNT, GRID_SCALE)

    def _pool_regions(
        self, source: ViewFeatures, regions: Float[Array, "n 4"], bin_count: int, scale: float
    ) -> Float[Array, "n bins bins channels"]:
        """Applies precise RoI pooling to `regions`, each enlarged about its centre by the factor `scale`."""
        view_boxes = self.config.canvas.size * crop.frame_to_window(regions, source.window)
        size = jnp.maximum((scale * view_boxes[:, 2:] - 2 * self.streams.roi_inset) / STRIDE, _MIN_ROI_SIZE)
        centre = (boxes.compute_centre(view_boxes) - self.streams.first_cell_centre) / STRIDE
        return roi_pool(source.features, jnp.concatenate([centre - size / 2, size], axis=-1), bin_count)
