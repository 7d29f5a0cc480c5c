"""A stub of SAM 2.1 that segments by colour, and frames for it."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from mmft_jax.bases.protocol import Features
from mmft_jax.bases.sam2.decoder import MaskProposals
from mmft_jax.bases.sam2.memory import MemoryEntry
from mmft_jax.bases.sam2.network import Sam2

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


class StubSam2(Sam2):
    """Proposes the pixels with red, those with red or green (at a higher predicted IoU), and an empty mask.

    Any pure blue pixel lowers all predicted IoUs.
    """

    def setup(self):
        pass

    def encode(self, views):
        stride_4, stride_8, stride_16 = (nn.avg_pool(views, (k, k), (k, k)) for k in (4, 8, 16))
        return Features(stride_16, (stride_4, stride_8))

    def propose_masks(self, bank, features):
        red, green, blue = jnp.moveaxis(20 * features.detail[0] - 11, -1, 0)
        predicted_ious = jnp.array([0.85, 0.85, 0.9, 0.95]) - 0.2 * ((blue > 0) & (red < -10)).any()
        logits = jnp.stack([red, red, jnp.maximum(red, green), 0 * red - 11])
        return MaskProposals(logits, predicted_ious, jnp.zeros((4, 1)), red.max())

    def decode_prompt(self, features, prompt):
        return self.propose_masks(None, features)

    def encode_memory(self, features, mask, token):
        return MemoryEntry(mask.sum().reshape(1, 1), token)


def draw_frame(*rectangles):
    frame = np.zeros((300, 400, 3), np.uint8)
    for colour, (x, y, width, height) in rectangles:
        frame[y : y + height, x : x + width] = colour
    return frame
