"""Bad models and bad runs are refused with a message, before anything is compiled."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import scales
from nested import Link, NestedError, compose, simulate, unit
from tests.model.samples import CELL, NET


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
    monkeypatch.delattr("nested.engine.machine.compile_plan")
    with pytest.raises(NestedError, match=message):
        BAD[message]()
