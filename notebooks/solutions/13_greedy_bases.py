"""Solutions to the exercises of lesson 13."""

import numpy as np


def error_interval(A, b, guess):
    residual, values = np.linalg.norm(A @ guess - b), np.linalg.svd(A, compute_uv=False)
    return residual / values[0], residual / values[-1]


def next_pick(snapshots, chosen):
    basis = np.linalg.qr(chosen)[0]
    return int(
        np.argmax(np.linalg.norm(snapshots - basis @ (basis.T @ snapshots), axis=0))
    )


def fewest_vectors(snapshots, tolerance):
    values = np.linalg.svd(snapshots, compute_uv=False)
    floors = np.sqrt(np.cumsum(values[::-1] ** 2)[::-1] / snapshots.shape[1])
    # floors[k] bounds d_k and falls with k, so the dimensions ruled out are the first ones.
    return int(np.count_nonzero(floors > tolerance))


def align(snapshots):
    # Two numbers are left: a shift and an amplitude. The solution is not linear in the shift, so the
    # solutions so described fill no subspace, and the width says nothing about them.
    return np.column_stack(
        [np.roll(column, -np.argmax(abs(column))) for column in snapshots.T]
    )
