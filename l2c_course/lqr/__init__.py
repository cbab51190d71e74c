"""The linear-quadratic regulator: u = -K x minimises Σ xᵀQx + uᵀRu for x⁺ = Ax + Bu, at the cost xᵀPx."""

from ._regulator import LQR
from ._riccati import LinearQuadratic, infinite_horizon, linearise, riccati

__all__ = ["LQR", "LinearQuadratic", "infinite_horizon", "linearise", "riccati"]
