"""What all checks share: types of array, the line of an error, telling mistakes apart, and questions."""

import numpy as np
import pytest
import torch
from scipy.linalg import solve as renamed

from l2c_course.claims import claim
from l2c_course.exercises import check
from l2c_course.exercises.checking import exercise, on_paper, question
from l2c_course.exercises.comparing import cases, expect


@pytest.fixture(params=[np.asarray, torch.tensor, lambda values: torch.tensor(values).float()], autouse=True)
def exercises(request):
    @exercise(
        "98.1", "apply", "", {"transposed": "Transposed.", "no rule": "No rule."}, without=("scipy.linalg",)
    )
    def _(answer):
        for rng in cases():
            A, x = request.param(rng.normal(size=(3, 3))), request.param(rng.normal(size=3))
            found = answer(A, x, lambda y, A=A: A @ y)
            assert type(found) is type(x) and found.dtype == x.dtype
            expect(found, A @ A @ x, mistakes={"transposed": A @ A.T @ x, "no rule": A @ x})


def in_numpy(A, x, rule):
    return rule(np.dot(A, x.copy()))


def in_torch(A, x, rule):
    return rule(torch.mv(A, x))


def filling_zeros(A, x, rule):
    result = torch.zeros(3)
    result[:] = torch.matmul(A, x)
    return rule(result)


def with_single_precision_of_its_own(A, x, rule):
    return torch.eye(3, dtype=torch.float32) @ rule(torch.mv(A, x))


@pytest.mark.parametrize("answer", [in_numpy, in_torch, filling_zeros, with_single_precision_of_its_own])
def test_a_right_answer_passes_in_any_type_of_array(answer):
    assert check("98.1", answer)
    assert torch.get_default_dtype() == torch.float32


def test_a_mistake_is_named_only_when_the_answer_shows_it():
    assert check("98.1", lambda A, x, rule: rule(torch.mv(A.T, x))).message == "Transposed."
    assert check("98.1", lambda A, x, rule: np.dot(A, x)).message == "No rule."
    assert "should be" in check("98.1", lambda A, x, rule: 2 * x).message
    assert "shape (3,), found (3, 3)" in check("98.1", lambda A, x, rule: A).message


def test_an_error_inside_a_library_is_shown_at_the_students_line():
    def slip_in_numpy(A, x, rule):
        y = x.copy()
        return np.linalg.solve(A[:2], y)

    def slip_in_torch(A, x, rule):
        y = torch.mv(A, x)
        return torch.stack([y, A])

    assert check("98.1", slip_in_numpy).message.endswith("at: return np.linalg.solve(A[:2], y)")
    assert check("98.1", slip_in_torch).message.endswith("at: return torch.stack([y, A])")


def test_the_library_may_not_do_the_work():
    result = check("98.1", lambda A, x, rule: rule(renamed(np.linalg.inv(A), x)))
    assert not result and "calls scipy.linalg" in result.message


def test_a_question_explains_the_chosen_option_and_all_once_it_is_passed():
    question("98.2", "", "b", a="No, because.", b="Yes, since.")
    assert check("98.2", "a").message == "(a) No, because."
    assert all(text in check("98.2", " (B) ").message for text in ("No, because.", "Yes, since."))
    assert check("98.2", "ab").status == "not attempted"
    on_paper("98.3", "")
    with pytest.raises(ValueError, match="pen and paper"):
        check("98.3", "a")


def test_a_claim_that_fails_quotes_its_sentence():
    claim("is near zero", True)
    with pytest.raises(AssertionError, match='says "is near zero"'):
        claim("is near zero", np.False_)
