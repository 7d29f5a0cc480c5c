"""SAM 2.1's video model for one target in a crop. Boxes are fractions of the crop."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax import boxes
from mmft_jax.backbones.hiera import Hiera
from mmft_jax.bases.protocol import Features
from mmft_jax.bases.sam2 import masks
from mmft_jax.bases.sam2.decoder import MaskDecoder, MaskProposals
from mmft_jax.bases.sam2.memory import MemoryAttention, MemoryBank, MemoryEncoder, MemoryEntry
from mmft_jax.config import Sam2Config
from mmft_jax.crop import CropShape
from mmft_jax.layers.dense import Dense

_PREDICTED_IOU_WEIGHT = 0.3  # in selecting the initial mask, relative to the IoU with the prompt box
_PRESENCE_LOSS_WEIGHT = 0.2
_SELECTION_INVERSE_TEMPERATURE = 10.0


class Sam2(nn.Module):
    """Implements `mmft_jax.bases.protocol.BaseNetwork`. `MaskTracker` selects among its masks during tracking."""

    config: Sam2Config
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        sizes = self.config.sizes
        neck_widths = (sizes.width // 8, sizes.width // 4, sizes.width, sizes.width)
        self.backbone = Hiera(sizes.backbone, self.dtype)
        self.neck = [Dense(width, dtype=self.dtype) for width in neck_widths]
        self.no_memory = self.param("no_memory", nn.initializers.zeros, (sizes.width,))
        self.decoder = MaskDecoder(sizes, self.dtype)
        self.memory_encoder = MemoryEncoder(sizes, self.dtype)
        self.memory_attention = MemoryAttention(sizes, self.dtype)

    @property
    def search_shape(self) -> CropShape:
        return self.config.search

    @property
    def template_shape(self) -> CropShape:
        return self.config.search

    def encode(self, views: Float[Array, "views size size 3"]) -> Features:
        """Encodes `views`. The main feature map has stride 16, and the detail maps have strides 4 and 8."""
        stages = zip(self.neck, self.backbone(views), strict=True)
        stride_4, stride_8, stride_16, stride_32 = (projection(x) for projection, x in stages)
        return Features(main=stride_16 + stride_32.repeat(2, axis=1).repeat(2, axis=2), detail=(stride_4, stride_8))

    def decode_prompt(self, features: Features, prompt: Float[Array, "4"] | Float[Array, "2"]) -> MaskProposals:
        """Decodes masks from a crop's `features` and a `prompt`, which is a box or a point, without a memory bank."""
        return self.decoder(features._replace(main=features.main + self.no_memory), prompt)

    def propose_masks(self, bank: MemoryBank, features: Features) -> MaskProposals:
        """Decodes masks from a crop's `features` conditioned on `bank`, without a prompt."""
        return self.decoder(features._replace(main=self.memory_attention(features.main, bank)), prompt=None)

    def encode_memory(
        self, features: Features, mask: Float[Array, "size size"], token: Float[Array, "width"]
    ) -> MemoryEntry:
        """Computes a frame's memory entry.

        Args:
            features: Features of the crop.
            mask: The target's mask, in the range [0, 1].
            token: The decoder's output token for that mask.
        """
        return self.memory_encoder(features.main, mask, token)

    def select_initial_mask(
        self, features: Features, box: Float[Array, "4"]
    ) -> tuple[Float[Array, "size size"], Float[Array, "width"]]:
        """Selects the proposal whose bounding box best matches the prompt box, and clips it to that box.

        If its IoU with the box is below `config.least_fit`, as on a textureless surface, the box itself is the mask.

        Args:
            features: Features of the first frame's crop.
            box: The target's box.

        Returns:
            The binary mask, and the selected proposal's output token.
        """
        proposals = self.decode_prompt(features, box)
        logits = masks.upsample_logits(proposals.masks) - self.config.edge
        box_ious = boxes.compute_iou(jax.vmap(masks.compute_bounding_box)(logits), box)
        best_index = jnp.argmax(box_ious + _PREDICTED_IOU_WEIGHT * proposals.predicted_ious)
        box_mask = masks.rasterise_box(box, logits.shape[-1]) > 0
        mask = box_mask & ((logits[best_index] > 0) | (box_ious[best_index] < self.config.least_fit))
        return mask.astype(jnp.float32), proposals.tokens[best_index]

    @nn.nowrap
    def loss_counts(self, search_box: Float[Array, "4"]) -> dict[str, Float[Array, ""]]:
        """Returns the denominators of the loss terms. The projection term counts only if `search_box` is not empty."""
        return {"projection": boxes.is_present(search_box).astype(jnp.float32), "presence": jnp.ones(())}

    def loss_sums(
        self,
        template: Features,
        template_box: Float[Array, "4"],
        search: Features,
        search_box: Float[Array, "4"],
        train: bool,
    ) -> dict[str, Float[Array, ""]]:
        """Stores the prompted `template` in a memory bank, and supervises the masks of `search` with `search_box`.

        Each candidate mask's loss is weighted by the probability that tracking selects it.
        """
        template_mask, template_token = self.select_initial_mask(template, template_box)
        bank = MemoryBank.from_first_frame(
            self.encode_memory(template, template_mask, template_token), frame_count=1, pointer_count=1
        )
        proposals = self.propose_masks(bank, search)
        is_present = boxes.is_present(search_box)
        mask_losses = jax.vmap(masks.compute_projection_loss, in_axes=(0, None))(proposals.masks[1:], search_box)
        probabilities = jax.lax.stop_gradient(nn.softmax(_SELECTION_INVERSE_TEMPERATURE * proposals.predicted_ious[1:]))
        presence_loss = jnp.asarray(optax.sigmoid_binary_cross_entropy(proposals.object_score_logit, is_present))
        return {
            "projection": jnp.where(is_present, probabilities @ mask_losses, 0),
            "presence": _PRESENCE_LOSS_WEIGHT * presence_loss,
        }
