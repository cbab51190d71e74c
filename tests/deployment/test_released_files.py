"""Files that an earlier version wrote must open, and give the answers that they gave then. Never write them anew."""

import json

import numpy as np
import pytest
from lesson_files import DATA
from references import linear_quadratic
from torch import nn

from l2c_course import Constraint, load, rom

SAVED = DATA / "saved"
RECORDS = json.loads((SAVED / "answers.json").read_text())


def own_parts(name):
    if name == "open_bounds_2":
        limit = Constraint("limit", lambda x, xi: x - 50, price=2.0)
        return {"problem": linear_quadratic(input_bounds=[(-0.5, np.inf)], constraints=[limit])}
    if name == "own_policy":
        return {
            "problem": linear_quadratic(),
            "network": nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 1)),
        }
    if name == "own_reduced":
        system = {
            "A": lambda mu: [[0, 1], [-mu[0], -0.1]],
            "B": [[0], [1]],
            "initial": [1, 0],
            "target": [0, 0],
        }
        return {"problem": rom.LinearQuadraticProblem(**system, M=1.0, R=0.1, T=1.0, bounds=[(1, 2)])}
    return {}


def answers(model, arguments):
    if callable(model):
        return model(*arguments).tolist()
    answer = model.solve(*arguments)
    return [answer.cost, *answer.control([0.0, 0.05]).ravel().tolist()]


def test_every_file_has_a_record():
    assert {path.stem for path in SAVED.glob("*.npz")} == set(RECORDS)


@pytest.mark.parametrize("name", RECORDS)
def test_the_file_gives_its_recorded_answers(name):
    model, record = load(SAVED / f"{name}.npz", **own_parts(name)), RECORDS[name]
    np.testing.assert_allclose(answers(model, record["arguments"]), record["answers"], rtol=1e-4, atol=1e-5)
