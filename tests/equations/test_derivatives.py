import numpy as np
import pytest
from numpy.testing import assert_allclose

import nested
from nested import NestedError, linearise, unit
from nested.equations.operations import FUNCTIONS

EXPRESSIONS = [f"{name}({', '.join('xyx'[: op.arity])})" for name, op in FUNCTIONS.items()]

EXPRESSIONS += ["x/y - x*y", "-x % y", "x**3", "2**x", "x/(1 - exp(-x))", "exprel(x/100)"]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_each_slope_matches_differences(text):
    start = np.array([1.3 if "acosh" in text else 0.3, 0.7])
    model = unit(f"dx/dt = f; dy/dt = 0; f = {text}")

    def value(point):
        return nested.simulate(model.set(dict(zip("xy", point, strict=True))), 0, dt=1)["f"][0]

    expected = [(value(start + h) - value(start - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    found = nested.jacobian(model.set(dict(zip("xy", start, strict=True)))).toarray()[0]
    assert_allclose(found, expected, rtol=1e-7, atol=1e-10)


def test_a_rate_has_its_slope_at_zero_over_zero():
    rate = unit("du/dt = 0.1*u/(1 - exp(-u/10))")
    assert_allclose(nested.jacobian(rate).toarray(), [[0.05]], rtol=1e-14)


def test_a_branch_that_is_not_taken_may_be_undefined():
    assert linearise(
        unit("dx/dt = sqrt(x) if x > 0 else -2*(x + 1)", init={"x": -3})
    ).eigenvalues == [-2]


@pytest.mark.parametrize("width", [0.1, 90 / 708, 1e-6])
@pytest.mark.parametrize(
    "gate",
    [
        "1/(1 + exp(z))",
        "v/(1 + 3*exp(z))**4",
        "(1 + exp(z))**-0.5",
        "1/(exp(z) + exp(-z))",
        "1/cosh(z)**2",
        "exp(-exp(z))",
        "1/(1 + 10**z)",
        "1/(1 + z**200)",
        "1 - tanh(exp(z))",
    ],
)
def test_a_gate_whose_exp_overflows_is_flat(gate, width):
    model = unit(f"dv/dt = -(v + 70) + {gate}; z = -(v - 20)/{width}", init={"v": -70})
    assert_allclose(linearise(model).eigenvalues, [-1], rtol=1e-12)


def test_a_pole_is_not_taken_for_an_overflow():
    # This is c/(1 + c), whose slope at 0 is 1. Zero times the infinite slope of 1/c is not 0.
    with pytest.raises(NestedError, match="no finite slope"):
        linearise(unit("dc/dt = -2*c + 1/(1 + 1/c)"))
