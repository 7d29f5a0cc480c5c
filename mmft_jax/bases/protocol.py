"""The interfaces that MMFT requires of an RGB base tracker.

A base is a Flax module. Its methods process one example; use `jax.vmap` for batches. Boxes inside a crop are
`x, y, w, h` as fractions of that crop.
"""

from typing import NamedTuple, Protocol, TypeVar

from jax import Array
from jaxtyping import Float

from mmft_jax.crop import CropShape
from mmft_jax.tracking.interface import Estimate

MemoryT = TypeVar("MemoryT")
"""A base's representation of its target: any pytree whose shapes are the same in every frame."""


class Features(NamedTuple):
    """The output of a base's image encoder."""

    main: Float[Array, "*views h w channels"]
    """The feature map that MMFT fuses across views."""
    detail: tuple[Array, ...] = ()
    """Feature maps at other scales. MMFT forwards those of the first view without fusing them."""


class BaseNetwork(Protocol):
    """The interface of every base: its encoder and its loss, which suffice to crop for it and to train on it."""

    @property
    def template_shape(self) -> CropShape:
        """Size and context of the template crop."""

    @property
    def search_shape(self) -> CropShape:
        """Size and context of the search crop."""

    def encode(self, views: Float[Array, "views size size 3"]) -> Features:
        """Encodes RGB `views` in the range [0, 1]. Axis 0 of every returned array indexes the views."""

    def loss_counts(self, search_box: Float[Array, "4"]) -> dict[str, Float[Array, ""]]:
        """Returns this example's contribution to the denominator of each loss term.

        It depends only on the label, so the denominators of a batch are known before any gradient is computed.

        Args:
            search_box: The target's box in the search crop. An empty box means that the target is absent.
        """

    def loss_sums(
        self,
        template: Features,
        template_box: Float[Array, "4"],
        search: Features,
        search_box: Float[Array, "4"],
        train: bool,
    ) -> dict[str, Float[Array, ""]]:
        """Returns this example's contribution to the numerator of each weighted loss term.

        The loss is the sum over the terms of Σ `loss_sums` / Σ `loss_counts`, where Σ runs over the batch.

        Args:
            template: Features of the template crop.
            template_box: The target's box in the template crop.
            search: Features of the search crop.
            search_box: The target's box in the search crop, empty if the target is absent.
            train: Whether to enable dropout.
        """


class Base(BaseNetwork, Protocol[MemoryT]):
    """A base that predicts boxes, with the additional methods that `BoxTracker` calls."""

    def remember(self, template: Features, box: Float[Array, "4"]) -> MemoryT:
        """Computes everything that depends only on the template.

        Args:
            template: Features of the template crop.
            box: The target's box in the template crop.
        """

    def locate(self, memory: MemoryT, search: Features) -> tuple[MemoryT, Estimate]:
        """Locates the target in a search crop.

        Args:
            memory: The result of `remember`, or of the previous call.
            search: Features of the search crop.

        Returns:
            The memory for the next frame, and an estimate whose box is in fractions of the search crop.
        """

    def settle(
        self, previous: Float[Array, "4"], estimate: Estimate, frame_size: Float[Array, "2"]
    ) -> Float[Array, "4"]:
        """Post-processes an estimate into the box that is reported and that centres the next search crop.

        Args:
            previous: The previous frame's box, in pixels.
            estimate: The result of `locate`, with its box converted to pixels.
            frame_size: Width and height of the frame.
        """
