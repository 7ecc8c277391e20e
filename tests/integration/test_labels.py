"""Every call that takes labelled values refuses them in another order than the model's."""

import numpy as np
import pandas as pd
import pytest

import nested
from nested import NestedError, compose, simulate, sweep, unit

LEAKY = unit("dx/dt = -x + I", inputs=["I"], dt=0.1)
LABELLED = compose({"c": LEAKY.repeat(["A", "B", "C"])})
REVERSED = pd.Series({"C": 1.0, "B": 2.0, "A": 3.0})


@pytest.mark.parametrize(
    "call",
    [
        lambda own: simulate(LABELLED, 0.1, inputs={"c.I": own.to_frame().T}),
        lambda own: simulate(LABELLED, 0.1, inputs={"c.I": lambda t: own}),
        lambda own: sweep(LABELLED, {"c.x": [own]}, 0.1),
        lambda own: sweep(LABELLED, {"c.I": own.to_frame().T}, 0.1),
        lambda own: sweep(LABELLED, [{"c.x": own}], 0.1),
        lambda own: nested.Connectome(list("ABC"), pd.DataFrame(np.eye(3), own.index, own.index)),
    ],
)
def test_labels_in_another_order_are_refused(call):
    call(REVERSED.sort_index())
    with pytest.raises(NestedError, match="label 'C' in the place of"):
        call(REVERSED)
