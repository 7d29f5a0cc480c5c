"""Input normalisation of backbones pretrained on ImageNet."""

import numpy as np
from jax import Array
from jaxtyping import Float

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_STD = np.array([0.229, 0.224, 0.225], np.float32)


def normalise_images(images: Float[Array, "*shape 3"]) -> Float[Array, "*shape 3"]:
    """Standardises RGB `images` in the range [0, 1] with ImageNet's channel statistics."""
    return (images - _MEAN) / _STD
