import contextlib
import pickle
import random

import numpy as np
import pytest

from nested import NestedError, simulate, unit
from tests.model.samples import NET


def test_any_identifier_is_an_ordinary_name():
    names = ["I", "E", "lambda", "gamma", "exp", "pi", "in", "None", "_0", "µ", "μ", "dt", "e"]
    text = f"dx/dt = {' + '.join(f'{name}*{at + 1}' for at, name in enumerate(names))} + exp(0)"
    model = unit(text, params={name: 2.0**at for at, name in enumerate(names)})
    expected = sum(2.0**at * (at + 1) for at in range(len(names))) + 1
    assert simulate(model, 1, dt=1)["x"][1] == expected


def test_equations_come_in_any_order_and_shape():
    model = unit("# heading\r\n y = z + (1 +  # a comment\n 1e0); z = \\\n 2*pi\n\ndx / dt = y")
    assert simulate(model, 1, dt=1)["x"][1] == pytest.approx(2 + 2 * np.pi)


def test_discrete_time():
    model = unit("a[t] = a[t-1] + a[t-2]\nb[t] = 10*a + y[t-1]\ny = 2*a", init={"a": 1, "b": -1})
    run = simulate(model, 4)
    assert run["a"].tolist() == [1, 2, 3, 5, 8]
    assert run["b"].tolist() == [-1, 22, 34, 56, 90]


def test_long_equations():
    chain = unit("\n".join(["x400[t] = 1", *(f"x{i}[t] = 1 + x{i + 1}" for i in range(400))]))
    assert simulate(chain, 1)["x0"][1] == 401
    total = pickle.loads(pickle.dumps(unit("dx/dt = " + " + ".join(["exp(0*x)"] * 400))))
    assert simulate(total, 1, dt=1)["x"][1] == 400


def test_garbled_text_raises_only_our_error():
    rng = random.Random(0)
    pieces = [
        *"xyt01.,:()[]*+-/=<>'\"\\#;\n é²\0",
        "dx/dt = ",
        "y[t] = ",
        "exp",
        " if ",
        " else ",
        "1e9",
        "cols",
    ]
    parsed = 0
    for _ in range(4000):
        text = "".join(rng.choices(pieces, k=rng.randrange(6)))
        with contextlib.suppress(NestedError):
            NET.get("cols" + text)
        with contextlib.suppress(NestedError):
            parsed += unit("dx/dt = x" + text).states == ("x",)
    assert parsed > 500


def test_a_delay_in_textbook_form_points_to_links():
    with pytest.raises(NestedError, match="use a link"):
        unit("dv/dt = -v(t - 2)")
