"""MPC as a layer: a batch of plans with bounded inputs, differentiated through their optimality conditions."""

from ._layer import Implicit, Plans, solve, solve_linear

__all__ = ["Implicit", "Plans", "solve", "solve_linear"]
