"""Solutions to the exercises of lesson 15."""

import numpy as np
from scipy.spatial.distance import cdist


def certificate(guess, final_state, target, h):
    # r = φ + Λφ - d, and d - Λφ is the miss: the residual compares the guess with the miss that it causes.
    return np.sqrt(h) * np.linalg.norm(guess - (final_state - target))


def reduced_coefficients(gramian, gap, basis):
    return np.linalg.lstsq(basis + gramian @ basis, gap)[0]


def kernel_predict(parameters, coefficients, new, length):
    def kernel(points):
        return np.exp(-cdist(points, parameters, "sqeuclidean") / (2 * length**2))

    weights = np.linalg.solve(
        kernel(parameters) + 1e-12 * np.eye(len(parameters)), coefficients
    )
    return kernel(new) @ weights


def improve(apply_gramian, gap, guess):
    # The new residual is r - s (I + Λ) r. Since s = 0 is a candidate, the best s cannot make it longer.
    residual = guess + apply_gramian(guess) - gap
    image = residual + apply_gramian(residual)
    if not image.any():
        return guess
    return guess - (residual @ image) / (image @ image) * residual
