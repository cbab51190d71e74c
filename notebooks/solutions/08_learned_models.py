"""Solutions to the exercises of lesson 08."""

import numpy as np
import torch


def excitation(u):
    # The least variance of any unit combination of the standardised inputs. It misses a curved habit, such
    # as inputs on a circle, and an input that is a function of the state, as under feedback.
    return np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(u.T)))[0]


def disagreement(models, x, u):
    # A variance is smooth where the models agree, and a standard deviation is not. With this in its cost the
    # policy stays near the log's inputs, and so gives up the manoeuvres that the log never tried.
    return torch.stack([model(x, u) for model in models]).var(0).sum(-1)


def fit_first_order(u, y):
    # The equation's error e[k+1] - a e[k] holds the noise of the regressor y[k]. Least squares makes it
    # orthogonal to y[k] all the same. We make it orthogonal to y[k-1], an "instrument" that follows x[k] but
    # shares no noise with the error. Fitting long simulated runs works too.
    # In Estimator, feedback carries the noise of y[k] into u[k], and so into the regressor.
    regressors, instruments = (
        np.stack([y[1:-1], u[1:-1]], 1),
        np.stack([y[:-2], u[1:-1]]),
    )
    return np.linalg.solve(instruments @ regressors, instruments @ y[2:])
