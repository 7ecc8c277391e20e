"""PyRates: the time to build and compile a network of three-population columns.

``build`` nests one CircuitTemplate per column.
``build_populations`` uses the flat population interface with dense weight matrices.
Both use the NumPy backend, so no native compiler runs. ``build_jax`` is ``build`` with the
JAX backend, which does compile.
"""

import contextlib
import tempfile
from functools import partial
from importlib.metadata import version

import numpy as np
import workloads as wl
from pyrates import CircuitTemplate, NodeTemplate, OperatorTemplate
from pyrates.frontend.template.population import Connectivity, PopulationTemplate
from workloads import JR, Array, Case, Run, Workload

PROJECTIONS = (
    ("pyr/pyr_op/m", "exc/exc_op/m_e", JR["C1"]),
    ("pyr/pyr_op/m", "inh/inh_op/m_e", JR["C3"]),
    ("exc/exc_op/m", "pyr/pyr_op/m_e", JR["C2"]),
    ("inh/inh_op/m", "pyr/pyr_op/m_i", JR["C4"]),
)


def population(name: str) -> NodeTemplate:
    pyramidal = name == "pyr"
    equations = ["ve' = xe"]
    variables = {
        "m": "output(0.0)",
        "m_e": "input(0.0)",
        "ve": "variable(0.0)",
        "xe": "variable(0.0)",
    }
    if pyramidal:
        equations += [
            "xe' = {A}*{a}*({p} + m_e + m_far) - 2*{a}*xe - {a}*{a}*ve",
            "vi' = zi",
            "zi' = {B}*{b}*m_i - 2*{b}*zi - {b}*{b}*vi",
            "m = {vmax}/(1 + exp({r}*({v0} - ve + vi)))",
        ]
        variables |= {"m_i": "input(0.0)", "m_far": "input(0.0)"}
        variables |= {"vi": "variable(0.0)", "zi": "variable(0.0)"}
    else:
        equations += [
            "xe' = {A}*{a}*m_e - 2*{a}*xe - {a}*{a}*ve",
            "m = {vmax}/(1 + exp({r}*({v0} - ve)))",
        ]
    equations = [text.format(**JR) for text in equations]
    operator = OperatorTemplate(f"{name}_op", equations=equations, variables=variables)
    return NodeTemplate(name, operators=[operator])


def compiled(w: Workload, circuit: CircuitTemplate, backend: str = "default") -> Run:
    """Generate the vector field. A run takes Euler steps and returns every state."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        field, (_, initial, *rest), *_ = circuit.get_run_func(
            "field",
            step_size=w.dt,
            solver="euler",
            backend=backend,
            float_precision="float64",
            verbose=False,
        )

    def run() -> Array:
        y, out = np.array(initial), []
        for step in range(w.samples * w.stride):
            y = y + w.dt * field(step, y, *rest)
            out.append(y)
        return np.array(out[w.stride - 1 :: w.stride])

    return run


def nested(w: Workload, backend: str = "default") -> Run:
    column = CircuitTemplate(
        "column",
        nodes={name: population(name) for name in ("pyr", "exc", "inh")},
        edges=[(source, target, None, {"weight": c}) for source, target, c in PROJECTIONS],
    )
    edges = [
        (f"c{j}/pyr/pyr_op/m", f"c{i}/pyr/pyr_op/m_far", None, {"weight": w.gains[0] * float(c)})
        for i, j, c in zip(w.targets.flat, w.sources.flat, w.weights.flat, strict=False)
    ]
    circuits = {f"c{i}": column for i in range(w.nodes)}
    return compiled(w, CircuitTemplate("network", circuits=circuits, edges=edges), backend)


def populations(w: Workload) -> Run:
    groups = {k: PopulationTemplate(k, population(k), w.nodes) for k in ("pyr", "exc", "inh")}
    links = [Connectivity(source, target, c * np.eye(w.nodes)) for source, target, c in PROJECTIONS]
    links.append(Connectivity("pyr/pyr_op/m", "pyr/pyr_op/m_far", w.gains[0] * w.dense(w.weights)))
    return compiled(w, CircuitTemplate("network", populations=groups, connections=links))


CASES = {
    "build": Case(wl.build, nested),
    "build_jax": Case(wl.build, partial(nested, backend="jax")),
    "build_populations": Case(wl.build, populations),
}

if __name__ == "__main__":
    wl.main("pyrates", version("pyrates"), CASES)
