"""Learning a map between functions of one variable from examples: the DeepONet, the FNO and their training."""

from ._networks import FNO, DeepONet, SpectralConvolution
from ._train import relative_error, soap, train

__all__ = ["FNO", "DeepONet", "SpectralConvolution", "relative_error", "soap", "train"]
