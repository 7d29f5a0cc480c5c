"""Crop geometry, for NumPy and JAX arrays.

A *window* is an `x, y, w, h` region of a frame. A *crop* is its pixels, resized to a square.
"""

from __future__ import annotations

from dataclasses import dataclass

from jaxtyping import Bool, Float, Real

from mmft_jax import boxes
from mmft_jax.types import AnyArray


@dataclass(frozen=True)
class CropShape:
    """The resolution of a crop, and the amount of context around its target."""

    size: int
    """The crop's side in pixels."""
    context: float
    """Margin added to the target's width and to its height, in units of their mean."""

    def compute_window(self, box: Float[AnyArray, "4"]) -> Float[AnyArray, "4"]:
        """Returns the square window centred on `box`. Its side is an integer, but its corner need not be."""
        xp = box.__array_namespace__()
        padded = box[2:] + self.context * (box[2] + box[3]) / 2
        side = xp.ceil(xp.sqrt(padded[0] * padded[1]))
        return xp.concat([boxes.compute_centre(box) - side / 2, xp.stack([side, side])])


def floor_window(window: Float[AnyArray, "4"]) -> Float[AnyArray, "4"]:
    """Rounds `window` down to the integer pixel region that `crop_and_resize` reads."""
    return window.__array_namespace__().floor(window)


def frame_to_window(box: Float[AnyArray, "*n 4"], window: Float[AnyArray, "4"]) -> Float[AnyArray, "*n 4"]:
    """Converts `box` from pixels to fractions of `window`."""
    return box.__array_namespace__().concat(
        [(box[..., :2] - window[:2]) / window[2:], box[..., 2:] / window[2:]], axis=-1
    )


def window_to_frame(box: Float[AnyArray, "4"], window: Float[AnyArray, "4"]) -> Float[AnyArray, "4"]:
    """Converts `box` from fractions of `window` to pixels."""
    return box.__array_namespace__().concat([window[:2] + box[:2] * window[2:], box[2:] * window[2:]])


def crop_and_resize(
    frame: Real[AnyArray, "height width channels"],
    window: Float[AnyArray, "4"],
    size: int,
    fill: Float[AnyArray, "channels"],
) -> Float[AnyArray, "size size channels"]:
    """Resizes a window bilinearly, with half-pixel centres and no antialiasing.

    Only the four neighbours of each output pixel are read, so the cost is independent of the frame size.

    Args:
        frame: The source pixels.
        window: The region to crop, as `x, y, w, h` in pixels.
        size: The side of the result.
        fill: The value of pixels that are outside `frame` or not finite.
    """
    xp = window.__array_namespace__()
    frame = xp.asarray(frame)
    left, top, width, height = floor_window(window).astype(xp.int32)

    def compute_neighbours(side: AnyArray) -> tuple[AnyArray, AnyArray, AnyArray]:
        """Returns each output pixel's two source indices along one axis, and the weight of the second."""
        position = xp.clip((xp.arange(size, dtype=xp.float32) + 0.5) * (side / size) - 0.5, 0, side - 1)
        lower_index = xp.floor(position).astype(xp.int32)
        return lower_index, xp.minimum(lower_index + 1, side - 1), (position - lower_index).astype(xp.float32)

    left_columns, right_columns, x_weight = compute_neighbours(width)
    top_rows, bottom_rows, y_weight = compute_neighbours(height)

    def gather_pixels(rows: AnyArray, columns: AnyArray) -> AnyArray:
        y = top + rows[:, None]
        x = left + columns[None, :]
        y_inside = xp.clip(y, 0, frame.shape[0] - 1)
        x_inside = xp.clip(x, 0, frame.shape[1] - 1)
        pixels = frame[y_inside, x_inside].astype(xp.float32)
        return xp.where(((y == y_inside) & (x == x_inside))[..., None] & xp.isfinite(pixels), pixels, fill)

    def interpolate_rows(rows: AnyArray) -> AnyArray:
        weight = x_weight[:, None]
        return gather_pixels(rows, left_columns) * (1 - weight) + gather_pixels(rows, right_columns) * weight

    weight = y_weight[:, None, None]
    return interpolate_rows(top_rows) * (1 - weight) + interpolate_rows(bottom_rows) * weight


def paste(
    mask: Bool[AnyArray, "size size"], window: Float[AnyArray, "4"], height: int, width: int
) -> Bool[AnyArray, "height width"]:
    """Resizes a crop's mask into its frame, by nearest-neighbour interpolation.

    Args:
        mask: The mask of the crop.
        window: The region of the frame that the crop covers, as `x, y, w, h` in pixels.
        height: Height of the frame.
        width: Width of the frame.
    """
    xp = mask.__array_namespace__()
    size = len(mask)
    columns, rows = (
        xp.floor((xp.arange(length) + 0.5 - window[axis]) * size / window[2 + axis]).astype(xp.int32)
        for axis, length in enumerate((width, height))
    )
    return xp.pad(mask, 1)[xp.clip(rows[:, None], -1, size) + 1, xp.clip(columns, -1, size) + 1]
