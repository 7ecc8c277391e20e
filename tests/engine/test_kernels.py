import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.stats

import scales
from nested import DivergenceError, Link, compose, simulate, sweep, unit
from nested.engine.codegen import cache, routines

CELL = unit(
    "dv/dt = I - v/tau\nrate = 2*v", params={"tau": 2}, inputs=["I"], noise={"v": 0.1}, dt=0.1
)


def ring(count, weights=None, delay=0.5):
    weights = np.roll(np.eye(count), 1, 0) / 9 if weights is None else weights
    return compose({"n": CELL.repeat(count)}, [Link("n.rate", "n.I", weights, delay, name="ring")])


class TestKernels:
    def test_new_values_never_recompile(self):
        rng, delays = np.random.default_rng(0), np.where(np.eye(40), 0, 0.5)
        models = [
            ring(40, delay=delays),
            ring(40, delay=delays).set(
                {"n.tau": rng.uniform(1, 2, 40), "n.v": 1, "ring.gain": 0, "n.v.noise": 0}
            ),
            ring(40, rng.normal(size=(40, 40)) / 40, delays),
            ring(40, np.zeros((40, 40)), delays),
        ]
        simulate(models[0], 1)
        loaded = set(routines._loaded)
        for model in models:
            simulate(model, 1, record="n.rate")
        assert set(routines._loaded) == loaded

    def test_code_follows_the_kinds_of_unit(self):
        def loose(count):
            links = [Link(f"c{i}.rate", f"c{i + 1}.I") for i in range(count - 1)]
            return compose({f"c{i}": CELL for i in range(count)}, links)

        for small, large in (
            (scales.hierarchy(40), scales.hierarchy(4000)),
            (loose(40), loose(400)),
        ):
            assert simulate(small, 0).kernel.source == simulate(large, 0).kernel.source

    def test_the_code_can_be_read_and_holds_no_text_of_the_user(self):
        kernel = simulate(unit("dsecret/dt = tanh(secret)  # remark"), 0, dt=1).kernel
        assert "tanh(state[0])" in kernel.listing
        assert "@njit\ndef advance(" in kernel.source
        assert "= tanh(state[0])" in kernel.source
        compile(kernel.source, "kernel", "exec")
        assert "entry" in kernel.assembly
        assert not any(word in kernel.listing + kernel.source for word in ("secret", "remark"))

    @pytest.mark.parametrize(
        "triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-pc-windows-msvc"]
    )
    def test_other_platforms_can_compile_it(self, triple):
        import llvmlite.binding as llvm

        [functions] = simulate(scales.column(noise=1).repeat(40), 0).kernel.functions
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        try:
            machine = llvm.Target.from_triple(triple).create_target_machine()
        except RuntimeError:
            pytest.skip("this build of LLVM lacks the target")
        for function in (functions.advance, "noise.draw", "delays.renew"):
            module = routines.llvm_module(function, "float64", "entry", machine)
            assert len(machine.emit_object(module)) > 1000

    @pytest.fixture
    def compiled(self, monkeypatch):
        """The generated functions that have been asked for."""
        asked, real = set(), routines.routine
        monkeypatch.setattr(
            "nested.engine.machine.routine", lambda *key: asked.add(key[0]) or real(*key)
        )
        return lambda: sum(text.startswith("@njit") for text in asked)

    def test_units_that_differ_only_in_their_numbers_share_one_function(self, compiled):
        rates = 1.001 + np.arange(1000) / 1000
        units = [unit(f"dx/dt = {k % 7} - {rate}*x") for k, rate in enumerate(rates)]
        exact = np.arange(1000) % 7 / rates * -np.expm1(-rates)
        alone = [simulate(one, 1, dt=0.01, method="rk4")["x"][-1] for one in units[::40]]
        assert compiled() == 1
        run = simulate(
            compose({f"u{k}": one for k, one in enumerate(units)}), 1, dt=0.01, method="rk4"
        )
        assert compiled() == 2
        np.testing.assert_allclose(run["*.x"][-1], exact, rtol=1e-8)
        assert run["*.x"][-1, ::40].tolist() == alone

    def test_a_pool_keeps_each_units_own_inputs_and_definitions(self):
        parts = {
            f"u{k}": unit(f"dx/dt = I - x; y = {k + 2}*x + I", inputs=["I"]) for k in range(20)
        }
        run = simulate(compose(parts), 1, dt=1, method="euler", inputs={"u3.I": 1, "u4.I": 2})
        assert run["*.y"][-1].tolist() == [0, 0, 0, 6, 14] + [0] * 15

    @pytest.mark.parametrize("left", ["dx{}/dt", "x{}[t]"])
    @pytest.mark.parametrize("count", [31, 61])
    def test_a_unit_with_many_states(self, count, left):
        lag = "[t-1]" * ("[" in left)
        text = "\n".join(f"{left.format(i)} = x{i}{lag}/{i + 2}" for i in range(count))
        names = [f"x{i}" for i in range(count)]
        model = unit(text, init=dict.fromkeys(names, 1), noise=dict.fromkeys(names, 0))
        growth = 1 / np.arange(2, count + 2) + (not lag)
        np.testing.assert_allclose(simulate(model, 3, dt=1, method="euler")[""][-1], growth**3)

    def test_a_large_unit_is_cut_into_pieces_of_bounded_size(self):
        count = 300
        text = "\n".join(f"dx{i}/dt = x{i - 1} - x{i}" for i in range(1, count))
        run = simulate(unit(f"dx0/dt = -x0\n{text}", init={"x0": 1}), 5, dt=0.01, method="rk4")
        np.testing.assert_allclose(run[""][-1], scipy.stats.poisson(5).pmf(range(count)), atol=1e-9)
        [functions] = run.kernel.functions
        assert len(functions.all) > 3
        assert max(text.count("\n") for text in functions.all) < 200

    def test_numbas_own_switches_change_nothing(self, tmp_path):
        script = "import nested; print(nested.simulate(nested.unit('dx/dt = 3'), 2, dt=1)['x'])"
        settings = {"NUMBA_DISABLE_JIT": "1", "NUMBA_DEBUGINFO": "1", "NESTED_CACHE": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        assert done.stdout == "[0. 3. 6.]\n", done.stderr

    def test_ctrl_c_is_heard_while_compiling(self, monkeypatch):
        finish = threading.Event()

        def slow(*_):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            finish.wait(60)

        monkeypatch.setattr(routines, "_compile", slow)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                routines.routine("never compiled", "float64")
            assert any(
                thread.name.startswith("nested compiler") for thread in threading.enumerate()
            )
        finally:
            finish.set()
            signal.signal(signal.SIGINT, previous)


class TestCache:
    @pytest.fixture
    def rerun(self, monkeypatch, tmp_path):
        """Runs as a new process would, and tells how many modules it compiled."""
        shared = {("driver.drive", "float64"): routines.routine("driver.drive", "float64")}
        monkeypatch.setenv("NESTED_CACHE", str(tmp_path))
        llvm_module = routines.llvm_module

        def run():
            compiled = []
            monkeypatch.setattr(routines, "_loaded", dict(shared))
            monkeypatch.setattr(
                routines, "llvm_module", lambda *args: compiled.append(1) or llvm_module(*args)
            )
            assert simulate(unit("dx/dt = 3"), 2, dt=1, method="heun")["x"].tolist() == [0, 3, 6]
            return len(compiled)

        return run

    @pytest.mark.parametrize(
        "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b"?" + b[100:]]
    )
    def test_a_damaged_file_heals(self, rerun, tmp_path, damage):
        assert (rerun(), rerun()) == (1, 0)
        [file] = (tmp_path / "kernels").iterdir()
        file.write_bytes(damage(file.read_bytes()))
        assert (rerun(), rerun()) == (1, 0)

    def test_a_folder_that_cannot_be_made_is_bypassed(self, rerun, tmp_path):
        (tmp_path / "kernels").write_text("in the way")
        assert (rerun(), rerun()) == (1, 1)

    @pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")
    def test_a_folder_that_others_can_write_to_is_not_trusted(self, rerun, tmp_path):
        rerun()
        (tmp_path / "kernels").chmod(0o777)
        assert rerun() == 1

    def test_it_does_not_grow_for_ever(self, rerun, tmp_path, monkeypatch):
        monkeypatch.setattr(cache, "KEPT_FILES", 4)
        for number in range(20):
            cache.write(f"{number:064x}", b"code")
        assert len(list((tmp_path / "kernels").iterdir())) <= 4


@pytest.mark.parametrize("copies", [1, 3, 70])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_light_map_leaps_to_the_same_numbers(copies, dtype):
    text = "x[t] = 1 - a*x[t-1]**2 + 0.3*x[t-2] + y/1e6; y = t"
    maps = unit(text, params={"a": 1}).repeat(copies).set({"a": np.linspace(1.4, 1, copies)})
    stepwise, leaping = (simulate(maps, 130, every=every, dtype=dtype) for every in (1, 50))
    assert leaping.kernel.leap
    assert np.array_equal(leaping["x"], stepwise["x"][[0, 50, 100, 130]])
    assert np.array_equal(leaping.resume(70)["x"][-1], stepwise.resume(70)["x"][-1])


def test_a_leap_hides_no_divergence():
    model = unit("x[t] = 1/x[t-1] - a", params={"a": 1}, init={"x": 1})  # 0, infinite, then finite
    with pytest.warns(UserWarning, match="at time 2"):
        found = sweep(model, {"a": [1, -1]}, 200, every=100)
    assert found["x"][1, -1] == pytest.approx((1 + 5**0.5) / 2)
    with pytest.raises(DivergenceError, match="at time 10"):
        simulate(unit("x[t] = x[t-1]*x[t-1]", init={"x": 2}), 200, every=100)
