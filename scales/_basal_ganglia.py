"""The basal ganglia and thalamus (van Wijk et al. 2018), with the default values of SPM, per ms."""

import nested
from scales._column import circuit, column

TIME_CONSTANTS = {"striatum": 8.0, "gpe": 8.0, "stn": 4.0, "gpi": 8.0, "thalamus": 8.0}

WEIGHTS = {
    ("striatum", "striatum"): -0.4, ("striatum", "gpe"): -0.4, ("striatum", "gpi"): -0.4,
    ("gpe", "gpe"): -0.4, ("gpe", "stn"): -0.4, ("stn", "gpe"): 0.4, ("stn", "gpi"): 0.4,
    ("gpi", "gpi"): -0.4, ("gpi", "thalamus"): -0.4,
    # SPM adds 0.18 and 0.12 straight to dw/dt. An input is divided by tau.
    ("cortex", "striatum"): 0.18 * 8, ("cortex", "stn"): 0.12 * 4, ("stimulus", "striatum"): 0.032,
}  # fmt: skip


def basal_ganglia(
    neurons: int | None = None, *, cell: nested.Particle | None = None, noise: float = 0.0
) -> nested.Particle:
    """The populations ``striatum``, ``gpe``, ``stn``, ``gpi`` and ``thalamus``, as in ``column``.

    The inputs ``cortex`` and ``stimulus`` are sensory, and the thalamus is active.
    """
    return circuit(TIME_CONSTANTS, WEIGHTS, ["thalamus"], "circuit", neurons, cell, noise)


def cortex_and_basal_ganglia(
    neurons: int | None = None,
    *,
    delay: float = 8.0,
    cell: nested.Particle | None = None,
    noise: float = 0.0,
) -> nested.Particle:
    """A column, ``cortex``, in a loop with the ``ganglia``.

    The link ``descending`` carries its ``dp`` to the striatum and the subthalamic nucleus, and
    ``ascending`` the thalamus to its ``forward`` input. The blanket is the column's.
    """
    return nested.compose(
        {
            "cortex": column(neurons, cell=cell, noise=noise),
            "ganglia": basal_ganglia(neurons, cell=cell, noise=noise),
        },
        [
            nested.Link("cortex.dp.rate", "ganglia.cortex", delay=delay, name="descending"),
            nested.Link("ganglia.thalamus.rate", "cortex.forward", delay=delay, name="ascending"),
        ],
        blanket={
            "active": ["cortex.sp", "cortex.dp"],
            "sensory": ["ganglia.thalamus", "cortex.forward", "cortex.backward", "cortex.stimulus"],
            "external": [f"ganglia.{name}" for name in TIME_CONSTANTS if name != "thalamus"],
        },
        scale="network",
    )
