"""Scores of tracks against ground truth, on NumPy arrays."""

from mmft_jax.evaluation.metrics import GroundTruth, Score, mean_score, score
from mmft_jax.evaluation.protocols import PROTOCOLS, ScoringProtocol

__all__ = ["PROTOCOLS", "GroundTruth", "Score", "ScoringProtocol", "mean_score", "score"]
