"""Helpers for the course Learning to Control. Each name is imported on first use; __init__.pyi lists them.

The modules stand in layers, and import only from their own layer or an earlier one:

1. the core: problem, swarm_problem, maths, closed_loop, policy, training, evaluation, and the small services
   threads, stopping, progress and installing;
2. the plants: systems;
3. the methods: dpc, mpc, lqr, differentiable_mpc, imitation, handover, guarantees, safety, logs, operators,
   swarm and rom;
4. what serves a lesson: saving, plotting and exercises.

A module whose name starts with an underscore is internal to its folder.
"""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `from l2c_course import *` leaves out the modules, one of which needs an extra.
__all__ = [
    "Constraint",
    "Problem",
    "Trajectory",
    "compare",
    "evaluate",
    "export",
    "load",
    "rollout",
    "save",
    "uniform",
]
