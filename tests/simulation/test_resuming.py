import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested
from nested import Link, NestedError, compose, simulate, unit
from tests.simulation.samples import CELL, PAIR, ring


class TestResume:
    def test_new_parameters(self):
        decay = unit("dx/dt = -x/tau", params={"tau": 1}, init={"x": 1}, dt=0.01)
        run = simulate(decay, 1, method="rk4").resume(1, model=decay.set({"tau": 2}))
        assert run["x"][-1] == pytest.approx(np.exp(-1.5))

    def test_a_rebuilt_model_is_matched_by_path(self):
        run = simulate(ring(4), 3, seed=2)
        rebuilt = compose({"n": CELL.repeat(4)}, [Link("n[0].v", "n[1].I", 0), *ring(4).links])
        assert_array_equal(run.resume(3, model=rebuilt)["n.v"], run.resume(3)["n.v"])

    @pytest.mark.parametrize("text", ["dx/dt = I - x", "x[t] = I"])
    @pytest.mark.parametrize("delay", [0, 2])
    def test_what_is_switched_off_stops_acting(self, text, delay):
        def wired(weight):
            parts = {"a": unit("y = 1").repeat(20), "b": unit(text, inputs=["I"]).repeat(20)}
            return compose(
                parts, [Link("a.y", "b.I", np.diag([weight] + [bool(delay)] * 19), delay)]
            )

        cut = simulate(wired(1), 5, dt=1).resume(60, model=wired(0))
        quiet = simulate(wired(0), 5, dt=1, inputs={"b[0].I": 5}).resume(60, inputs={})
        for run in (cut, quiet):
            assert not run["b[0].I"][1:].any()
            assert abs(run["b[0].x"][-1]) < 1e-12

    @pytest.mark.parametrize("method", ["heun", "rk4"])
    def test_a_jump_keeps_its_place_behind_a_delay(self, method):
        parts = {
            "r": unit("y = g + I", params={"g": 0}, inputs=["I"]),
            "a": unit("dx/dt = I", inputs=["I"]),
        }
        model, options = compose(parts, [Link("r.y", "a.I", 1, 2)]), {"dt": 0.5, "method": method}
        raised = simulate(model, 1, **options).resume(1, model=model.set({"r.g": 1})).resume(4)
        assert raised["a.x"][-1] == pytest.approx(3)
        pulsed = simulate(model, 1.5, inputs={"r.I": [0, 2, 0]}, **options).resume(2, inputs={})
        assert_allclose(pulsed["a.x"], [0, 0, 0, 1, 1])

    def test_what_the_run_did_not_keep(self):
        run = simulate(ring(4), 3)
        with pytest.raises(NestedError, match=r"no value for 'n\[4\].v'"):
            run.resume(1, model=ring(5))
        with pytest.raises(NestedError, match="further into the past"):
            run.resume(1, model=ring(4, delay=2))


def test_chunking_leaves_a_noisy_run_alone():
    cell = unit("dx/dt = -x + I", inputs=["I"], noise={"x": 1}, dt=1e-2)
    model = compose(
        {"a": cell, "b": cell}, [Link("a.x", "b.I", delay=0.05), Link("b.x", "a.I", -1, 0.05)]
    )
    first = simulate(model, 0.03, seed=4)
    second = pickle.loads(pickle.dumps(first)).resume(3.3)
    third = second.resume(6.67)
    pieces = np.vstack([first["*.x"], second["*.x"][1:], third["*.x"][1:]])
    assert_array_equal(pieces, simulate(model, 10, seed=4)["*.x"])


def test_an_observer_may_join_a_resumed_run():
    probe = unit("dy/dt = v", inputs=["v"], init={"y": 5}, observer=True)
    run = simulate(PAIR, 50, inputs={"a.I": 2})
    more = run.resume(3, model=nested.attach(PAIR, {"probe": probe}, Link("a.x", "probe.v")))
    assert_allclose(more["probe.y"], 5 + 2 * (more.time - 50))


def test_an_observer_may_join_in_discrete_time():
    model = compose({"a": unit("x[t] = x[t-1]", init={"x": 2})})
    probe = unit("y[t] = y[t-2] + v", inputs=["v"], init={"y": 5}, observer=True)
    watched = nested.attach(model, {"probe": probe}, Link("a.x", "probe.v"))
    assert simulate(model, 4).resume(4, model=watched)["probe.y"].tolist() == [5, 7, 7, 9, 9]
