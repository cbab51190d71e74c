"""One policy for any number of agents, trained through the plant's solver."""

from ._policy import BranchTrunk, Policy
from ._recipes import Recipe, recipe
from ._train import loss, train

__all__ = ["BranchTrunk", "Policy", "Recipe", "loss", "recipe", "train"]
