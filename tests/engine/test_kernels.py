import os

import numpy as np
import pytest

import scales
from nested import Link, compose, simulate, unit
from nested.engine.codegen import disk, jit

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
        loaded = set(jit._loaded)
        for model in models:
            simulate(model, 1, record="n.rate")
        assert set(jit._loaded) == loaded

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
        assert "fmuladd" in kernel.source
        assert "entry" in kernel.assembly
        assert not any(word in kernel.listing + kernel.source for word in ("secret", "remark"))

    @pytest.mark.parametrize(
        "triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-pc-windows-msvc"]
    )
    def test_other_platforms_can_compile_it(self, triple):
        import llvmlite.binding as llvm

        source = simulate(scales.hierarchy(40, neurons=2, noise=1), 0).kernel.source
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        try:
            machine = llvm.Target.from_triple(triple).create_target_machine()
        except RuntimeError:
            pytest.skip("this build of LLVM lacks the target")
        assert len(machine.emit_object(jit._optimised(source, machine))) > 1000


class TestCache:
    @pytest.fixture
    def rerun(self, monkeypatch, tmp_path):
        """Runs as a new process would, and tells how many modules it compiled."""
        monkeypatch.setenv("NESTED_CACHE", str(tmp_path))
        optimised = jit._optimised

        def run():
            compiled = []
            monkeypatch.setattr(jit, "_loaded", {})
            monkeypatch.setattr(
                jit, "_optimised", lambda *args: compiled.append(1) or optimised(*args)
            )
            assert simulate(unit("dx/dt = 3"), 2, dt=1)["x"].tolist() == [0, 3, 6]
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
        monkeypatch.setattr(disk, "KEPT_FILES", 4)
        for number in range(20):
            disk.write(f"{number:064x}", b"code")
        assert len(list((tmp_path / "kernels").iterdir())) <= 4
