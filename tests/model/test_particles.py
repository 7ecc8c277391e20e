import contextlib
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import nested
import scales
from nested import Link, NestedError, compose, simulate, unit

CELL = unit("dv/dt = I - v/tau\nrate = 2*v", params={"tau": 2}, inputs=["I"], dt=0.1, scale="cell")
PAIR = compose({"pre": CELL, "post": CELL}, [Link("pre.rate", "post.I", name="synapse")])
NET = compose({"cols": PAIR.repeat(["V1", "9.46d", "3", 'a"]b'])})
NUMBERED = NET.set({"cols.*.v": np.arange(8)})


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("cols[3].post.v", 7),
        ("cols[-1].pre.v", 6),
        ("cols[V1].post.v", 1),
        ('cols["9.46d"].pre.v', 2),
        ("cols['3'].pre.v", 4),
        (r'cols["a\"]b"].pre.v', 6),
        ("cols[1:2].pre.v", [2]),
        ("cols[::2].post.v", [1, 5]),
        ("cols.post.v", [1, 3, 5, 7]),
        ("cols[1].*.v", [2, 3]),
        ("*.*.v", list(range(8))),
    ],
)
def test_paths(path, expected):
    assert np.array(NUMBERED.get(path)).tolist() == expected
    assert simulate(NUMBERED, 0)[path][0].tolist() == expected


def test_every_state_answers_to_its_own_path():
    assert [NUMBERED.get(path) for path in NUMBERED.states] == list(range(8))


def test_repeats_of_repeats_put_the_outermost_index_slowest():
    grid = CELL.repeat(3).repeat(2).set({"v": np.arange(6)})
    assert grid.get("[1].v").tolist() == [3, 4, 5]
    assert grid.get("[:][2].v").tolist() == [2, 5]
    assert grid.states[4] == "[1][1].v"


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


def test_outputs_are_means_and_inputs_pass_inward():
    group = compose(
        {"cells": CELL.repeat(4)},
        [Link("I", "cells.I")],
        inputs=["I"],
        outputs={"rate": "cells.rate"},
    )
    run = simulate(group.set({"cells.v": [1, 2, 3, 6]}), 0, inputs={"I": 7})
    assert (run["rate"][0], run["cells.I"][0].tolist()) == (6, [7] * 4)


def test_noise_amplitudes_and_gains_are_parameters():
    noisy = unit("dx/dt = 0", noise={"x": 1}, dt=1)
    assert_allclose(
        simulate(noisy.set({"x.noise": 3}), 5, seed=0)["x"], 3 * simulate(noisy, 5, seed=0)["x"]
    )
    assert simulate(PAIR.set({"synapse.gain": 0.25, "pre.v": 2}), 0)["post.I"][0] == 1


class TestReplace:
    other = unit("dv/dt = 0\ndw/dt = I\nrate = 10*v", inputs=["I"], init={"v": 5})

    def test_one_copy_keeps_its_links_and_all_other_values(self):
        changed = NUMBERED.replace("cols[1].pre", self.other)
        assert changed.get("cols.*.v").tolist() == [0, 1, 5, 3, 4, 5, 6, 7]
        assert simulate(changed, 0)["cols.post.I"][0].tolist() == [0, 50, 8, 12]
        assert changed.replace("cols[1].pre", NUMBERED.part("cols[1].pre")) == NUMBERED

    def test_all_copies_or_the_whole_repeat(self):
        assert NET.replace("cols", CELL).states[0] == "cols[V1].v"
        assert NET.replace("cols", CELL.repeat(2)).states == ("cols[0].v", "cols[1].v")
        assert NET.replace("cols.*", self.other).get("cols.*.v").tolist() == [5] * 8

    def test_a_mass_by_its_neurons(self):
        masses = scales.hierarchy(3)
        mixed = masses.replace("cols[1].sp", scales.population(20, tau=2))
        runs = [simulate(model, 60, inputs={"cols[0].stimulus": 30}) for model in (masses, mixed)]
        assert_allclose(runs[1]["cols.sp.v"], runs[0]["cols.sp.v"], rtol=1e-10, atol=1e-14)
        assert nested.check(mixed).verdict == "holds"

    def test_a_link_is_never_lost_quietly(self):
        model = compose({"a": CELL, "b": CELL.repeat(3)}, [Link("a.v", "b.I")])
        with pytest.raises(NestedError, match=r"lose a connection.*'b.I'"):
            model.replace("b[1]", unit("dv/dt = 0"))


def test_a_particle_is_a_value():
    copy = pickle.loads(pickle.dumps(NUMBERED))
    assert copy == NUMBERED != NET
    assert hash(copy) == hash(NUMBERED)
    with pytest.raises(ValueError, match="read-only"):
        copy.values[0] = 1
    with pytest.raises(AttributeError):
        copy.values = None


def test_the_tree():
    assert str(NET).splitlines() == [
        "composite (8 states)",
        "`- cols: 4 x composite (2 states; 1 link)",
        "   `- pre, post: cell (states v; inputs I)",
    ]


def test_long_equations():
    chain = unit("\n".join(["x400[t] = 1", *(f"x{i}[t] = 1 + x{i + 1}" for i in range(400))]))
    assert simulate(chain, 1)["x0"][1] == 401
    total = pickle.loads(pickle.dumps(unit("dx/dt = " + " + ".join(["exp(0*x)"] * 400))))
    assert simulate(total, 1, dt=1)["x"][1] == 400


def test_deep_nesting():
    model = CELL
    for _ in range(120):
        model = compose({"p": model}, [Link("I", "p.I")], inputs=["I"], outputs={"v": "p.v"})
    assert_array_equal(
        simulate(model, 1, inputs={"I": 1})["v"], simulate(CELL, 1, inputs={"I": 1})["v"]
    )
    assert nested.graph(model.replace("p." * 119 + "p", CELL), "cell").number_of_nodes() == 1
    assert pickle.loads(pickle.dumps(model)) == model
    for _ in range(7):
        model = model.repeat(1)
    with pytest.raises(NestedError, match="depth of 128"):
        model.repeat(1)


def linked(*arguments, **options):
    return compose({"a": CELL.repeat(2), "b": CELL.repeat(3)}, [Link(*arguments, **options)])


RELAY = unit("y = I", inputs=["I"])
MAP = unit("x[t] = I", inputs=["I"])
PROBE = unit("dx/dt = I - x", inputs=["I"], observer=True)

BAD = {
    r"dv/dt.*unknown name 'tua'.*'tau'": lambda: unit("dv/dt = -v/tua", params={"tau": 1}),
    r"'\^' is not a power": lambda: unit("dv/dt = -v^3"),
    "unknown function 'tahn'.*'tanh'": lambda: unit("dv/dt = tahn(v)"),
    "has 2 arguments; exp takes 1": lambda: unit("dv/dt = exp(v, v)"),
    r"'np.exp\(v\)' is not allowed": lambda: unit("dv/dt = np.exp(v)"),
    "not allowed in an equation": lambda: unit("dv/dt = __import__('os').getcwd()"),
    "is not an expression": lambda: unit("dv/dt = 2v"),
    "is not an equation": lambda: unit("tau*dv/dt = -v"),
    "too long": lambda: unit("dv/dt = " + "v + " * 20_000 + "v"),
    "loop [abc] -> [abc] -> [abc] -> [abc] has no state": lambda: unit("a = b\nb = c\nc = a"),
    "loop x -> x has no lag": lambda: unit("x[t] = x/2"),
    "is not a lag": lambda: unit("x[t] = x[t+1]"),
    "mix continuous": lambda: unit("x[t] = 1\ndy/dt = 1"),
    "belongs to discrete time": lambda: unit("dy/dt = y[t-1]"),
    "both a state and a parameter": lambda: unit("dv/dt = 1", params={"v": 1}),
    "'t' is reserved": lambda: unit("dt/dt = 1"),
    "init: 'u' is not a state": lambda: unit("dv/dt = 1", init={"u": 1}),
    "noise: 'y' is not a state": lambda: unit("dv/dt = 1\ny = v", noise={"y": 1}),
    "'a' must be a single number": lambda: unit("dv/dt = a", params={"a": [1, 2]}),
    "sensory list.*'J'": lambda: unit("dv/dt = 1", blanket={"sensory": ["J"]}),
    "both sensory and active": lambda: unit("dv/dt = 1", blanket={"sensory": "v", "active": "v"}),
    r"shape \(2, 3\).*need \(3, 2\).*transpose": lambda: linked("a.v", "b.I", np.ones((2, 3))),
    r"delay has shape \(3, 3\).*\(3, 2\)": lambda: linked(
        "a.v", "b.I", np.ones((3, 2)), np.ones((3, 3))
    ),
    "one weight cannot join 2 sources to 3": lambda: linked("a.v", "b.I"),
    "as many sources as targets": lambda: linked("a.v", "b.I", pairwise=True),
    r"'b\[0\].v' is a state, but a link must end at an input": lambda: linked("a[0].v", "b.v"),
    "is a parameter, but a link must start": lambda: linked("a[0].tau", "b.I"),
    "delay is negative": lambda: Link("a", "b", delay=-1),
    r"weight is NaN at \[1, 0\]": lambda: Link("a", "b", [[1, 1], [np.nan, 1]]),
    r"weight is NaN at \[0, 1\]": lambda: Link("a", "b", scipy.sparse.csr_array([[0, np.nan]])),
    "real numbers only": lambda: Link("a", "b", 1j),
    "loop .*a.I -> a.y -> b.I.* has no state": lambda: compose(
        {"a": RELAY, "b": RELAY},
        [Link("a.y", "b.I"), Link("b.y", "a.I", delay=1), Link("a.y", "b.I")],
    ),
    "loop .*m.x.* has no lag": lambda: compose({"m": MAP}, [Link("m.x", "m.I", delay=0.4)]),
    "all one or all the other": lambda: compose({"m": MAP, "c": CELL}),
    "observer may feed only": lambda: compose({"p": PROBE, "c": CELL}, [Link("p.x", "c.I")]),
    "names both a part and an input": lambda: compose({"c": CELL}, inputs=["c"]),
    "must be a Particle.*call it": lambda: compose({"c": scales.neuron}),
    "no 'psot'.*'post'": lambda: NET.set({"cols.psot.v": 1}),
    "labelled 'V2'.*'V1'": lambda: NET.get("cols[V2].pre.v"),
    "positions 0 to 3": lambda: NET.get("cols[4].pre.v"),
    "cannot be read": lambda: NET.get("cols..pre"),
    r"4 matches.*shape \(3,\)": lambda: NET.set({"cols.pre.tau": [1, 2, 3]}),
    "is a defined quantity": lambda: CELL.set({"rate": 1}),
    "source is a set": lambda: Link({"a", "b"}, "c"),
    "labels is a set": lambda: CELL.repeat({"a", "b"}),
    r"label 'b' in the place of '\[a\].v'": lambda: CELL.repeat(["a", "b"]).set(
        {"v": pd.Series({"b": 2, "a": 1})}
    ),
    r"label 'b' in the place of 'n\[a\].v'": lambda: compose(
        {"n": CELL.repeat(["a", "b"])},
        [Link("n.v", "n.I", pd.DataFrame(np.eye(2), ["a", "b"], ["b", "a"]))],
    ),
    "'x._1' is not allowed": lambda: unit("dx/dt = x._1 + 1"),
    "single real number": lambda: simulate(CELL, 10**400),
    "function of time alone": lambda: simulate(CELL, 1, inputs={"I": lambda: 1}),
    "file must be a name": lambda: simulate(CELL, 1, file=3),
    "appears 2 times": lambda: CELL.repeat(["a", "a"]),
    "whole number": lambda: CELL.repeat(2.5),
    "the limit is": lambda: CELL.repeat(10**12),
    "recording of .* needs .* GiB": lambda: simulate(CELL.repeat(100_000), 1e8),
    "history for delays": lambda: simulate(linked("a[0].v", "b.I", delay=1e12), 1),
    "not a whole number of steps of 0.1. Use 0.2 or 0.3": lambda: simulate(CELL, 0.25),
    "every is 0.15": lambda: simulate(CELL, 1, every=0.15),
    "declares a step": lambda: simulate(RELAY, 1),
    "no method 'rk45'.*'rk4'": lambda: simulate(CELL, 1, method="rk45"),
    "a stimulus must go to an input": lambda: simulate(CELL, 1, inputs={"v": 1}),
    r"shape \(11,\).*\(10,\)": lambda: simulate(CELL, 1, inputs={"I": np.ones(11)}),
    "no 'vv'": lambda: simulate(CELL, 1, record=["vv"]),
    "seed must be": lambda: simulate(CELL, 1, seed=-1),
    "dtype must be": lambda: simulate(CELL, 1, dtype="flaot"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_refused_before_anything_is_compiled(message, monkeypatch):
    monkeypatch.delattr("nested.engine.codegen.jit.routine")
    with pytest.raises(NestedError, match=message):
        BAD[message]()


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


def test_a_sparse_delay_that_lists_a_pair_twice_is_refused():
    twice = scipy.sparse.coo_array(([1.0, 2.0], ([0, 0], [1, 1])), (2, 2))
    assert nested.Link("x", "I", twice).weight[0, 1] == 3
    with pytest.raises(nested.NestedError, match="lists a pair twice"):
        nested.Link("x", "I", twice, delay=twice)
