"""Differentiable predictive control: train a policy on the gradient of its own closed-loop cost."""

from ..policy import Policy
from ._train import loss, train

__all__ = ["Policy", "loss", "train"]
