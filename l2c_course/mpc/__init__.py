"""Model predictive control by CasADi and IPOPT: the baseline that every learned controller is held against."""

from ._controller import MPC, Plan, SolverError

__all__ = ["MPC", "Plan", "SolverError"]
