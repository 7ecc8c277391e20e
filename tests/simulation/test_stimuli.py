import numpy as np
import pytest
from numpy.testing import assert_allclose

from nested import NestedError, simulate, unit


class TestStimuli:
    counter = unit("dx/dt = I", inputs=["I"], dt=0.5).repeat(2)

    def test_numbers_arrays_and_functions_add_up(self):
        inputs = {"I": 1, "[0].I": [10, 20], "[:].I": lambda t: [100 * t, 1000]}
        assert_allclose(simulate(self.counter, 1, inputs=inputs)["x"][-1], [66, 1001])

    def test_a_row_drives_one_step_of_a_map(self):
        total = unit("x[t] = x[t-1] + I\nlate[t] = I[t-1]", inputs=["I"])
        run = simulate(total, 2, inputs={"I": [1, 10]})
        more = run.resume(2, inputs={"I": [100, 1000]})
        assert [*run["x"], *more["x"][1:]] == [0, 1, 11, 111, 1111]
        assert more["late"].tolist() == [1, 10, 100]

    def test_a_function_need_not_reach_past_the_end(self):
        table = [1.0, 3.0]
        assert (
            simulate(self.counter, 1, inputs={"I": lambda t: table[int(2 * t)]})["[0].x"][-1] == 2
        )

    def test_a_function_is_called_once_for_each_moment(self, monkeypatch):
        monkeypatch.setattr("nested.simulation.stepper.CHUNK_SECONDS", 0)
        times = []
        simulate(self.counter, 100, inputs={"I": lambda t: times.append(t) or 0})
        assert times == sorted(set(times))
        assert len(times) == 401

    def test_an_array_is_used_up(self):
        with pytest.raises(NestedError, match="used up"):
            simulate(self.counter, 1, inputs={"I": [1, 2]}).resume(1)

    @pytest.mark.parametrize("result", [None, np.nan, [1, 2, 3], "1"])
    def test_a_bad_result_is_named(self, result):
        with pytest.raises(NestedError, match=r"stimulus for 'I' at time 1\b"):
            simulate(self.counter, 2, inputs={"I": lambda t: result if t > 0.9 else 0})
