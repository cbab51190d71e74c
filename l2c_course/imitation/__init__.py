"""Approximate MPC: label states with the solver's inputs, and fit a policy to them."""

import lazy_loader

# A worker that labels states then loads nothing of training.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
