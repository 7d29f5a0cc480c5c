"""The cropping and normalisation that all of MMFT's trackers have in common (Section 3.4)."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar, cast

import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Bool, Float, Real

from mmft_jax import crop
from mmft_jax.bases.protocol import BaseNetwork, MemoryT
from mmft_jax.mmft.network import MMFT
from mmft_jax.modality import Modality
from mmft_jax.normalisation import Normalisation, estimate_normalisation, normalise_pixels, update_normalisation
from mmft_jax.rgbt_normalisation import RGBT_CHANNEL_COUNT, RgbtNormalisation
from mmft_jax.tracking.interface import AbstractTracker, OutputT, as_box, check_frame
from mmft_jax.types import AnyArray, Params

BaseT = TypeVar("BaseT", bound=BaseNetwork)


class State(NamedTuple, Generic[MemoryT]):
    """The tracker's state between frames. All shapes are fixed."""

    box: Float[Array, "4"]
    """The box that defines the next search crop, in pixels."""
    normalisation: Normalisation | RgbtNormalisation
    memory: MemoryT


class Template(NamedTuple):
    """The input of `start`, cropped from the first frame."""

    pixels: Float[Array, "size size channels"]
    box_in_crop: Float[Array, "4"]
    """The target's box, in fractions of the crop."""
    box: Float[Array, "4"]
    """The target's box, in pixels of the frame."""
    normalisation: Normalisation | RgbtNormalisation
    mask: Bool[Array, "size size"] | None = None
    """The target's mask in the crop, if the user has supplied one."""


class Search(NamedTuple):
    """The input of `advance`, cropped from a later frame."""

    pixels: Float[Array, "size size channels"]
    window: Float[Array, "4"]
    """The cropped region, in pixels of the frame."""
    frame_size: Float[Array, "2"]
    """Width and height of the frame."""
    normalisation: Normalisation | RgbtNormalisation


def get_frame_size(frame: Real[AnyArray, "height width channels"]) -> Float[Array, "2"]:
    """Returns the width and the height of `frame`."""
    return jnp.array(frame.shape[1::-1], jnp.float32)


def crop_pixels(
    frame: Real[Array, "height width channels"],
    window: Float[Array, "4"],
    size: int,
    normalisation: Normalisation | RgbtNormalisation,
) -> Float[Array, "size size channels"]:
    """Resizes `window` of `frame` to a square of side `size`, and applies `normalisation`."""
    pixels = crop.crop_and_resize(frame, window, size, normalisation.fill)
    if isinstance(normalisation, RgbtNormalisation):
        return normalisation.apply(pixels)
    return normalise_pixels(pixels, normalisation)


@dataclass(frozen=True)
class CropTracker(AbstractTracker[State[MemoryT], Template, Search, OutputT], Generic[BaseT, MemoryT, OutputT]):
    """Implements the two crops for any `BaseNetwork`. A subclass implements `start` and `advance`."""

    network: MMFT
    bands: int | None = None
    """The channel count that frames must have, or None for any."""
    modality: Modality | None = None
    """What the channels of the frames measure. None means RGB or spectral, which are processed alike."""

    def compute_template_window(self, box: Float[Array, "4"]) -> Float[Array, "4"]:
        """Returns the region of the first frame that is cropped for a target at `box`, in pixels."""
        return self.network.base.template_shape.compute_window(box)

    def compute_search_window(self, state: State[MemoryT], frame_size: Float[Array, "2"]) -> Float[Array, "4"]:
        """Returns the region of the next frame that is cropped, in pixels. `frame_size` is its width and height."""
        return self.network.base.search_shape.compute_window(state.box)

    def estimate_normalisation(
        self, frame: Real[Array, "height width channels"], box: Float[Array, "4"]
    ) -> Normalisation | RgbtNormalisation:
        """Estimates the normalisation of the tracker's modality from the first `frame`, around `box`."""
        check_frame(frame, self.bands)
        if self.modality == Modality.RGB_THERMAL:
            check_frame(frame, RGBT_CHANNEL_COUNT)
            return RgbtNormalisation.estimate(frame, box)
        return estimate_normalisation(frame, box)

    def crop_template(self, frame: Real[AnyArray, "height width channels"], box: Float[ArrayLike, "4"]) -> Template:
        """Crops and normalises the first `frame` around `box`, which is `x, y, w, h` in pixels."""
        box = as_box(box)
        frame = jnp.asarray(frame)
        normalisation = self.estimate_normalisation(frame, box)
        window = self.compute_template_window(box)
        pixels = crop_pixels(frame, window, self.network.base.template_shape.size, normalisation)
        return Template(pixels, crop.frame_to_window(box, crop.floor_window(window)), box, normalisation)

    def attach_mask(self, template: Template, mask: Bool[ArrayLike, "height width"]) -> Template:
        """Adds the crop of `mask` to `template`."""
        window = self.compute_template_window(template.box)
        coverage = crop.crop_and_resize(jnp.asarray(mask)[..., None], window, len(template.pixels), jnp.zeros(1))
        return template._replace(mask=coverage[..., 0] >= 0.5)

    def crop_search(self, state: State[MemoryT], frame: Real[AnyArray, "height width channels"]) -> Search:
        """Crops and normalises the region of `frame` in which the target is expected."""
        check_frame(frame, len(state.normalisation.fill))
        frame = jnp.asarray(frame)
        normalisation: Normalisation | RgbtNormalisation
        if isinstance(state.normalisation, RgbtNormalisation):
            normalisation = state.normalisation.update(frame, state.box)
        else:
            normalisation = update_normalisation(state.normalisation, frame, state.box)
        frame_size = get_frame_size(frame)
        window = self.compute_search_window(state, frame_size)
        pixels = crop_pixels(frame, window, self.network.base.search_shape.size, normalisation)
        return Search(pixels, window, frame_size, normalisation)

    def bind_network(self, params: Params) -> tuple[MMFT, BaseT]:
        """Returns the network bound to `params`, and its base."""
        network = self.network.bind({"params": params})
        return network, cast(BaseT, network.base)
