"""TransT as a base: backbone, matching network, prediction heads and box selection."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax import boxes
from mmft_jax.backbones.resnet import STRIDE, ResNet
from mmft_jax.bases.protocol import Features
from mmft_jax.bases.transt.losses import compute_loss_counts, compute_loss_sums
from mmft_jax.bases.transt.matching import MatchingNetwork
from mmft_jax.bases.transt.token_search import ScoredTokens, find_best_token
from mmft_jax.config import TransTConfig
from mmft_jax.crop import CropShape
from mmft_jax.layers.dense import MLP, Dense
from mmft_jax.tracking.interface import Estimate


class TransT(nn.Module):
    """Implements `mmft_jax.bases.protocol.Base`, which documents the arguments of its methods.

    The memory is the template's tokens, and is constant during tracking.
    """

    config: TransTConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        width = self.config.width
        self.backbone = ResNet(self.config.backbone, self.dtype)
        self.projection = Dense(width, dtype=self.dtype)
        self.matching = MatchingNetwork(self.config, self.dtype)
        # The heads compute in float32: bfloat16 would quantise a box to whole pixels of the crop.
        self.class_head = MLP((width, width, 2))
        self.box_head = MLP((width, width, 4))

    @property
    def template_shape(self) -> CropShape:
        return self.config.template

    @property
    def search_shape(self) -> CropShape:
        return self.config.search

    @property
    def _grid_size(self) -> int:
        """Side of the search token grid."""
        return self.config.search.size // STRIDE

    def encode(self, views: Float[Array, "views size size 3"]) -> Features:
        """Returns the last backbone stage's features of `views`."""
        return Features(self.backbone(views)[-1])

    def remember(
        self, template: Features, box: Float[Array, "4"], train: bool = False
    ) -> Float[Array, "template_tokens width"]:
        """Returns the tokens of `template` after their first self-attention. `train` enables dropout."""
        del box  # TransT assumes that the target is at the centre of the template
        return self.matching.encode_template(self._project_tokens(template), train)

    def predict_tokens(
        self, memory: Float[Array, "template_tokens width"], search: Features, train: bool = False
    ) -> tuple[Float[Array, "tokens 2"], Float[Array, "tokens 4"]]:
        """Applies both heads to every search token.

        Args:
            memory: The result of `remember`.
            search: Features of the search crop.
            train: Whether to enable dropout.

        Returns:
            Each token's class logits, foreground first, and its box as `cx, cy, w, h`.
        """
        encoded = self.matching.encode_pair(memory, self._project_tokens(search), train)
        tokens = self.matching.decode_tokens(encoded, slice(None), train)
        return self.class_head(tokens), self._regress_boxes(tokens, jnp.arange(len(tokens)))

    def locate(
        self, memory: Float[Array, "template_tokens width"], search: Features
    ) -> tuple[Float[Array, "template_tokens width"], Estimate]:
        """Selects the token with the highest weighted sum of foreground probability and Hann window."""
        encoded = self.matching.encode_pair(memory, self._project_tokens(search), train=False)

        def score_tokens(indices: Array | slice) -> ScoredTokens:
            tokens = self.matching.decode_tokens(encoded, indices, train=False)
            logits = self.class_head(tokens)
            return nn.sigmoid(logits[:, 0] - logits[:, 1] + self.config.foreground_bias), tokens

        hann_window = np.hanning(self._grid_size).astype(np.float32)
        influence = self.config.window_influence
        prior = influence * np.outer(hann_window, hann_window).ravel()
        best_index, probability, token = find_best_token(score_tokens, weight=1 - influence, prior=prior)
        box = boxes.cxcywh_to_xywh(self._regress_boxes(token, best_index))
        return memory, Estimate(box, score=probability, lost=probability < self.config.lost_below)

    @nn.nowrap
    def settle(
        self, previous: Float[Array, "4"], estimate: Estimate, frame_size: Float[Array, "2"]
    ) -> Float[Array, "4"]:
        """Smooths the box size at `config.size_rate`, and clips the box to the frame."""
        size = previous[2:] + self.config.size_rate * (estimate.box[2:] - previous[2:])
        return boxes.clip_to_frame(boxes.resize_box(estimate.box, size), frame_size, self.config.min_side)

    @nn.nowrap
    def loss_counts(self, search_box: Float[Array, "4"]) -> dict[str, Float[Array, ""]]:
        """Returns the denominators of the cross-entropy, L1 and GIoU terms."""
        return compute_loss_counts(search_box, self._grid_size)

    def loss_sums(
        self,
        template: Features,
        template_box: Float[Array, "4"],
        search: Features,
        search_box: Float[Array, "4"],
        train: bool,
    ) -> dict[str, Float[Array, ""]]:
        """Returns the numerators of the cross-entropy, L1 and GIoU terms."""
        logits, cxcywh = self.predict_tokens(self.remember(template, template_box, train), search, train)
        return compute_loss_sums(logits, cxcywh, search_box)

    def _project_tokens(self, features: Features) -> Array:
        return self.projection(features.main.reshape(-1, features.main.shape[-1]))

    def _regress_boxes(self, tokens: Array, indices: Array) -> Array:
        cxcywh = nn.sigmoid(self.box_head(tokens))
        if not self.config.token_relative_boxes:
            return cxcywh
        positions = jnp.stack([indices % self._grid_size, indices // self._grid_size], axis=-1) / self._grid_size
        return jnp.concatenate([positions + (cxcywh[..., :2] - 0.5) / 2, cxcywh[..., 2:]], axis=-1)
