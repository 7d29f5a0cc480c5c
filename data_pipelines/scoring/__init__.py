"""Scores result files against annotations, and writes submissions."""

from data_pipelines.scoring.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
