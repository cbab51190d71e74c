"""Differentiable predictive control: train a policy on the gradient of its own closed-loop cost."""

from ..policy import Policy
from ._train import train
from ._trainer import loss

__all__ = ["Policy", "loss", "train"]
