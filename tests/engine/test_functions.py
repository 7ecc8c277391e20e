"""The kernels' functions against mpmath, and their special values against NumPy and C."""

import math
import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested.equations.operations import FUNCTIONS

EXACT = {name: getattr(mpmath, name, None) for name, op in FUNCTIONS.items() if op.arity == 1} | {
    "exprel": lambda x: mpmath.expm1(x) / x,
    "log2": lambda x: mpmath.log(x, 2),
    "abs": abs,
}
SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, 1e308, -1e308, 5e-324]


def through_kernel(expression, dtype="float64", **arguments):
    """Evaluate in a kernel. Infinities and NaN are made there, and come out through a port."""
    count = len(next(iter(arguments.values())))
    made = [f"{name} = {name}_top*one / ({name}_bottom*one)" for name in arguments]
    params = {f"{name}_{side}": 1 for name in arguments for side in ("top", "bottom")}
    text = "\n".join(["done/dt = 0", *made, f"y = {expression}"])
    source = nested.unit(text, params=params, init={"one": 1}).repeat(count)
    for name, values in arguments.items():
        missing = np.isnan(values)
        source = source.set(
            {f"{name}_top": np.where(missing, 0, values), f"{name}_bottom": 1.0 - missing}
        )
    model = nested.compose(
        {"source": source, "sink": nested.unit("z = I", inputs=["I"]).repeat(count)},
        [nested.Link("source.y", "sink.I", delay=1e-9, pairwise=True)],
    )
    with np.errstate(over="ignore"), pytest.warns(UserWarning, match="delays up to"):
        return nested.simulate(model, 0, dt=1, method="heun", dtype=dtype)["sink.I"][0]


def arguments_for(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edge = math.log(info.max)
    sizes = np.r_[
        np.exp(rng.uniform(math.log(info.smallest_subnormal), edge - 1, 250)),
        rng.uniform(0, 2, 150),
        rng.uniform(0, 45, 100),
        rng.uniform(edge - 3, edge + 40, 60),
        edge + np.linspace(-1, 8, 40),
        1 + rng.normal(size=30) * 1e-5,
        np.pi / 2 * rng.integers(1, 700_000, 60),
    ]
    return np.r_[sizes, -sizes].astype(dtype).astype(float)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", EXACT)
def test_functions_are_right_to_a_few_ulp(name, dtype):
    x = arguments_for(dtype)
    got = through_kernel(f"{name}(x)", dtype, x=x)
    with mpmath.workprec(120):
        exact = [EXACT[name](mpmath.mpf(value)) for value in x]
        with np.errstate(over="ignore"):
            rounded = np.array(
                [math.nan if value.imag else float(value.real) for value in exact]
            ).astype(dtype)
    finite = np.isfinite(rounded)
    assert_array_equal(got[~finite], rounded[~finite])
    ulps = np.abs(got[finite] - rounded[finite]) / np.spacing(np.abs(rounded[finite]))
    assert ulps.max() <= 4, x[finite][ulps.argmax()]


@pytest.mark.parametrize("name", EXACT)
def test_special_values(name):
    x = np.array(SPECIAL)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name].meaning(x)
    assert_allclose(through_kernel(f"{name}(x)", x=x), expected, rtol=1e-15, atol=1e-323)


def test_the_limits_of_sigmoid_and_exprel():
    x = np.array([-math.inf, 0, math.inf, math.nan])
    assert_array_equal(through_kernel("sigmoid(x)", x=x), [0, 0.5, 1, math.nan])
    assert_array_equal(through_kernel("exprel(x)", x=x), [0, 1, math.inf, math.nan])


BINARY = {
    "a**b": np.power,
    "a % b": np.mod,
    "min(a, b)": np.minimum,
    "max(a, b, -2)": lambda a, b: np.maximum(np.maximum(a, b), -2),
    "atan2(a, b)": np.arctan2,
    "a if a > b else b": lambda a, b: np.where(a > b, a, b),
    "where(-1 <= a < b, 2, 3)": lambda a, b: np.where((a >= -1) & (a < b), 2, 3),
    "(a == b or not a != 1) and b >= 0": lambda a, b: ((a == b) | (a == 1)) & (b >= 0),
    "a**7 + b**-2": lambda a, b: a**7 + b**-2,
    "a**0.5 * b**0": lambda a, b: np.sqrt(a),
}


@pytest.mark.parametrize("expression", BINARY)
def test_functions_of_two_arguments(expression):
    a, b = (grid.ravel() for grid in np.meshgrid(*[[*SPECIAL, 2.5, -3.0, 0.3]] * 2))
    with np.errstate(all="ignore"):
        assert_allclose(through_kernel(expression, a=a, b=b), BINARY[expression](a, b), rtol=2e-15)


def test_a_quotient_that_is_floored_stays_exact():
    run = nested.simulate(nested.unit("n[t] = floor(t/49)"), 98)
    assert run["n"][[48, 49, 98]].tolist() == [0, 1, 2]


RATES = [
    "0.1*u/(1 - exp(-u/10))",
    "0.1*(v + 40)/(1 - exp(-(v + 40)/10))",
    "-0.1*(v + 40)/(exp(-0.1*(v + 40)) - 1)",
    "(0.1*v + 4)/(1 - exp(-0.1*v - 4))",
    "1/(1 - exp(-(v - half)/k)) * (v - half)/k",
    "slope*u/(1 - exp(-slope*u))",
    "u/k/(1 - 1/exp(u/k))",
    "u/k/(-expm1(-u/k))",
    "1/((1 - exp(-u/k))/(u/k))",
    "u*exp(u/k)/(k*exp(u/k) - k)",
]


@pytest.mark.parametrize("rate", RATES)
def test_a_rate_typed_as_zero_over_zero(rate):
    cell = nested.unit(
        f"dv/dt = 0\ndx/dt = rate\nu = v + 40\nrate = {rate}",
        params={"half": -40, "k": 10, "slope": 0.1},
    )
    v = -40 + np.array([0, 1e-9, -1e-9, 1e-4, -1e-4, 3, -30, 90])
    run = nested.simulate(cell.repeat(len(v)).set({"v": v}), 1, dt=1, method="euler")
    with mpmath.workprec(120):
        exact = [
            1.0,
            *(float(z / -mpmath.expm1(-z)) for z in (mpmath.mpf(u) / 10 for u in v[1:] + 40)),
        ]
    assert_allclose(run["x"][1], exact, rtol=1e-14)
    assert_allclose(run["rate"][0], exact, rtol=1e-14)
    assert (run["x"][1, 3] - run["x"][1, 4]) / 2e-4 == pytest.approx(0.05, rel=1e-8)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_shared_exponentials_stay_accurate(dtype):
    rates = {
        "0.1*(v + 40)/(1 - exp(-(v + 40)/10))": lambda v: (
            (v + 40) / -10 / mpmath.expm1(-(v + 40) / 10)
        ),
        "exp(-(v + 65)/20)": lambda v: mpmath.exp(-(v + 65) / 20),
        "sigmoid((v + 35)/10)": lambda v: mpmath.sigmoid((v + 35) / 10),
        "exp(-(v + 65)/80)": lambda v: mpmath.exp(-(v + 65) / 80),
    }
    text = "\n".join(["dv/dt = 0", *(f"dx{at}/dt = {rate}" for at, rate in enumerate(rates))])
    v = np.r_[np.linspace(-120, 60, 500), -40 + np.logspace(-5, 1, 50)].astype(dtype).astype(float)
    cells = nested.unit(text).repeat(len(v) + 1).set({"v": [*v, -40]})
    run = nested.simulate(cells, 1, dt=1, method="euler", dtype=dtype)
    assert run.kernel.listing.count("= exp(") == 1
    assert run["x0"][1, -1] == pytest.approx(1)
    for at, exact in enumerate(rates.values()):
        with mpmath.workprec(120):
            expected = [float(exact(mpmath.mpf(value))) for value in v]
        assert_allclose(run[f"x{at}"][1, :-1], expected, rtol=12 * np.finfo(dtype).eps)


def test_a_true_pole_is_left_alone():
    cell = nested.unit("dv/dt = 0\ny = (v + 41)/(1 - exp(-(v + 40)/10))", init={"v": -40})
    assert np.isinf(nested.simulate(cell, 0, dt=1)["y"][0])


@pytest.mark.skipif("NESTED_CPU" in os.environ, reason="already compiling for another CPU")
def test_a_cpu_with_no_wide_vectors_or_fused_multiply():
    chosen = "(ulp and (exp or sin or log or tanh)) or special or two_arg or (evaluator and 4)"
    files = [__file__, __file__.replace("test_functions", "test_properties")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", chosen]
    result = subprocess.run(
        command, env=os.environ | {"NESTED_CPU": "generic"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-2000:]
