"""Changes of gain: attention as a gate, and dysconnection as a loss."""

import nested
from scales._arguments import finite
from scales._column import column


def gate(strength: float = 4.0) -> nested.Particle:
    """A stateless relay: ``out = signal * (1 + strength*control)``."""
    return nested.unit(
        "out = signal * (1 + strength*control)",
        params={"strength": strength},
        inputs=["signal", "control"],
        blanket={"sensory": ["signal", "control"], "active": ["out"]},
    )


def attention(strength: float = 4.0, *, delay: float = 8.0, noise: float = 0.0) -> nested.Particle:
    """The column ``control`` gates the forward link from the column ``lower`` to ``higher``.

    The ``gate`` follows the rate of the controlling ``sp``, so driving ``control.stimulus`` raises
    the gain. The blanket is that of ``higher``, which senses both other columns.
    """
    one = column(noise=noise)
    return nested.compose(
        {"lower": one, "higher": one, "control": one, "gate": gate(strength)},
        [
            nested.Link("lower.sp.rate", "gate.signal", delay=delay, name="forward"),
            nested.Link("control.sp.rate", "gate.control", delay=delay, name="modulatory"),
            nested.Link("gate.out", "higher.forward"),
            nested.Link("higher.dp.rate", "lower.backward", delay=delay, name="backward"),
        ],
        blanket={
            "active": ["higher.sp", "higher.dp"],
            "sensory": ["lower.sp", "control.sp", "higher.stimulus", "higher.backward"],
            "external": [f"{a}.{b}" for a in ("lower", "control") for b in ("ss", "ii", "dp")],
        },
        scale="network",
    )


def dysconnection(
    model: nested.Particle, loss: float = 0.5, *, kind: str = "extrinsic", scale: str = "column"
) -> nested.Particle:
    """A model whose named links of one kind, at a scale, have lost a share of their gain.

    ``kind`` is ``"extrinsic"``, for those between particles, or ``"intrinsic"``.
    """
    if kind not in ("extrinsic", "intrinsic"):
        raise nested.NestedError(f"kind must be 'extrinsic' or 'intrinsic', got {kind!r:.60}.")
    if not 0 <= finite(loss, "loss") <= 1:
        raise nested.NestedError(f"loss must be from 0 to 1, got {loss}.")
    if not (paths := getattr(nested.gains(model, scale), kind)):
        raise nested.NestedError(f"The model has no named {kind} link at the scale {scale!r}.")
    return model.set({path: (1 - loss) * model.get(path) for path in paths})
