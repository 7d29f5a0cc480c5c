"""A constant-velocity motion model, and the moving average of a track's score.

`rgbt-lite` uses them to reject distractors. With the paper's settings they have no effect.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from mmft_jax import boxes

_VELOCITY_UPDATE_RATE = 0.25
_ERROR_UPDATE_RATE = 0.15
_MIN_ERROR_SCALE = 0.1
_INITIAL_PREDICTION_ERROR = 0.3


class TrackStatistics(NamedTuple):
    """Exponential moving averages over the frames of one track."""

    velocity: Float[Array, "2"]
    """Displacement of the centre per frame, in pixels."""
    prediction_error: Float[Array, ""]
    """Distance between the predicted and the estimated centre, in units of the target's size."""
    score: Float[Array, ""]
    """The classifier's logit."""

    @classmethod
    def from_score(cls, score: Float[Array, ""]) -> "TrackStatistics":
        """Creates the statistics of a stationary target whose first frame has the logit `score`."""
        return cls(velocity=jnp.zeros(2), prediction_error=jnp.float32(_INITIAL_PREDICTION_ERROR), score=score)

    def compute_motion_cost(
        self, previous_box: Float[Array, "4"], candidates: Float[Array, "n 4"]
    ) -> Float[Array, "n"]:
        """Returns the negative log-likelihood of the position of each of the `candidates`, after `previous_box`.

        The distribution is heavy-tailed, so a candidate with a high enough score is selected at any distance.
        """
        errors = self._compute_prediction_error(previous_box, candidates)
        return jnp.log1p((errors / (_MIN_ERROR_SCALE + self.prediction_error)) ** 2)

    def update_statistics(
        self,
        previous_box: Float[Array, "4"],
        box: Float[Array, "4"],
        score: Float[Array, ""],
        is_confident: Bool[Array, ""],
        score_rate: float,
    ) -> "TrackStatistics":
        """Returns the statistics after one more frame.

        Args:
            previous_box: The previous frame's box.
            box: This frame's box.
            score: This frame's logit.
            is_confident: Whether to update the velocity.
            score_rate: Update rate of the average score.
        """
        velocity_rate = jnp.where(is_confident, _VELOCITY_UPDATE_RATE, 0.0)
        displacement = boxes.compute_centre(box) - boxes.compute_centre(previous_box)
        error = self._compute_prediction_error(previous_box, box)
        return TrackStatistics(
            velocity=self.velocity + velocity_rate * (displacement - self.velocity),
            prediction_error=self.prediction_error + _ERROR_UPDATE_RATE * (error - self.prediction_error),
            score=self.score + score_rate * (score - self.score),
        )

    def _compute_prediction_error(self, previous_box: Array, box: Array) -> Array:
        predicted_centre = boxes.compute_centre(previous_box) + self.velocity
        distance = jnp.linalg.norm(boxes.compute_centre(box) - predicted_centre, axis=-1)
        return distance / jnp.sqrt(previous_box[2] * previous_box[3])
