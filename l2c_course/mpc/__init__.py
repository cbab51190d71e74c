"""Model predictive control by CasADi and IPOPT: the baseline that every learned controller is held against."""

from ._controller import MPC, SolverError
from ._plans import Plan

__all__ = ["MPC", "Plan", "SolverError"]
