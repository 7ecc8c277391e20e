"""Each system in the catalogue, against values from outside the library."""

import networkx as nx
import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import nested
import scales
from nested import Link, NestedError, compose, linearise, simulate
from tests.references import MS, reference

# The resting potential, Hopf points, a step of current, the first spike and the period (LSODA).
CELLS = {
    scales.hodgkin_huxley: (-64.99638, [9.7754, 154.5224], 10, 1.9012, 14.6362),
    scales.fitzhugh_nagumo: (-1.19941, [0.3313, 1.4187], 0.5, 2.0282, 39.4744),
    scales.morris_lecar: (-60.85538, [93.8576, 212.0188], 100, 16.019, 85.2906),
}
TINY = nested.Connectome(list("abc"), [[0, 1, 2], [3, 0, 0], [0, 1, 0]], np.full((3, 3), 20))

NOISY = {
    "neuron": lambda noise: scales.neuron(noise=noise),
    "neuron_pair": lambda noise: scales.neuron_pair(noise=noise),
    "population": lambda noise: scales.population(3, noise=noise),
    "column": lambda noise: scales.column(2, noise=noise),
    "hierarchy": lambda noise: scales.hierarchy(2, noise=noise),
    "network": lambda noise: scales.network(TINY, noise=noise),
    "brain": lambda noise: scales.brain(1, None, noise=noise),
    "two_brains": lambda noise: scales.two_brains(scales.brain(1, None, noise=noise), delay=20),
    "basal_ganglia": lambda noise: scales.basal_ganglia(noise=noise),
    "cortex_and_basal_ganglia": lambda noise: scales.cortex_and_basal_ganglia(noise=noise),
    "attention": lambda noise: scales.attention(noise=noise),
    "dysconnection": lambda noise: scales.dysconnection(scales.hierarchy(2, noise=noise)),
    "jansen_rit": lambda noise: scales.jansen_rit(0.05, noise=noise),
    "wilson_cowan": lambda noise: scales.wilson_cowan(0.5, noise=noise),
    "hodgkin_huxley": lambda noise: scales.hodgkin_huxley(noise=noise),
    "fitzhugh_nagumo": lambda noise: scales.fitzhugh_nagumo(noise=noise),
    "morris_lecar": lambda noise: scales.morris_lecar(noise=noise),
    "current_clamp": lambda noise: scales.current_clamp(scales.morris_lecar(noise=noise), 20),
}
MODELS = {name: build(0) for name, build in NOISY.items()} | {
    "voltage_clamp": scales.voltage_clamp(scales.hodgkin_huxley()),
    "synaptic_cell": scales.synaptic_cell(scales.morris_lecar()),
    "spiking_network": scales.network(TINY, cell=scales.fitzhugh_nagumo()),
    "spiking_column": scales.column(2, cell=scales.hodgkin_huxley()),
    "newtonian": scales.newtonian(3),
    "gravity": scales.newtonian(4, "gravity", masses=[1, 2, 3, 4]),
    "theta_neuron": scales.theta_neuron(),
    "theta_population": scales.theta_population(5),
    "theta_mean_field": scales.theta_mean_field(),
    "loop": scales.loop(0.3),
}


def upward_crossings(time, values, level=0.0):
    at = np.flatnonzero((values[:-1] < level) & (values[1:] >= level))
    return time[at] + (level - values[at]) / (values[at + 1] - values[at]) * (time[1] - time[0])


# In test_fitting.py
OBSERVING = "balloon", "regions", "sensor", "with_bold", "with_field_potentials", "with_sensors"
# In test_integrate_and_fire.py and test_spiking_networks.py
FIRING = (
    "adaptive_exponential",
    "brunel",
    "izhikevich",
    "leaky_integrate_and_fire",
    "potjans_diesmann",
    "quadratic_integrate_and_fire",
)


def test_these_tests_cover_the_catalogue():
    assert set(scales.__all__) - set(MODELS) == {"gap_junctions", "gate", *OBSERVING, *FIRING}


@pytest.mark.parametrize("name", MODELS)
def test_blanket_jacobian_and_graph_agree(name):
    model = MODELS[name]
    assert model.blanket
    assert nested.check(model).verdict == "holds"
    states, rng = model.states, np.random.default_rng(0)
    start = np.array([model.get(path) for path in states]) + 0.1 * rng.normal(size=len(states))
    model = model.set(dict(zip(states, start, strict=True)))
    jacobian = nested.jacobian(model, delays=False).toarray()

    # One Euler step of length 1 adds the flow. Before time 0, delayed values are the initial ones.
    def stepped(point):
        moved = model.set(dict(zip(states, point, strict=True)))
        return simulate(moved, 1, dt=1, method="euler", seed=0)[""][1] - point * (
            not model.discrete
        )

    for direction in rng.normal(size=(4, len(states))):
        slope = (stepped(start + 1e-5 * direction) - stepped(start - 1e-5 * direction)) / 2e-5
        assert_allclose(jacobian @ direction, slope, rtol=1e-6, atol=1e-8)
    direct = sum(map(abs, linearise(model).jacobians.values())) if model.discrete else jacobian
    edges = nx.to_numpy_array(nested.graph(model), states).T + np.eye(len(states))
    assert edges[direct.nonzero()].all()


@pytest.mark.parametrize("name", NOISY)
def test_runs_at_low_noise_agree_with_the_linear_answers(name):
    model = NOISY[name](1e-3)
    near = linearise(model)
    paths = [path for path in model.states if "rig" not in path][:: 1 + len(model.states) // 12]
    run = simulate(near.model, 300_000, record=paths, every=0.5, seed=1)
    samples = np.column_stack([run[path] for path in paths])[2000:]
    expected = near.covariance(paths)
    spread = np.sqrt(expected.diagonal())
    live = spread > 0
    assert_allclose(samples.mean(axis=0), [near.mean(p) for p in paths], atol=0.1 * spread.max())
    errors = (np.cov(samples.T) - expected)[live][:, live] / np.outer(spread[live], spread[live])
    assert np.abs(errors).max() < 0.07
    cycles, power = scipy.signal.welch(
        samples[:, 0] - samples[:, 0].mean(), 2, nperseg=2048, detrend=False
    )
    ratios = power[1:41] / near.spectrum(paths[0], cycles[1:41])
    assert_allclose(ratios.reshape(5, -1).mean(axis=1), 1, atol=0.1)


@pytest.mark.parametrize("build", CELLS)
def test_cells(build):
    rest, hopf, current, first, period = CELLS[build]
    assert_allclose([linearise(build())["v"], build().get("v")], rest, atol=6e-6)
    assert np.ptp(simulate(build(), 100)[""], axis=0).max() < 1e-9
    assert_allclose(nested.follow(build(), "I", 0, 1.5 * hopf[1], steps=30).hopf, hopf, atol=6e-5)
    run = simulate(build(), round(12 * period), inputs={"I": current})
    spikes = upward_crossings(run.time, run["v"])
    assert_allclose([spikes[0], spikes[-1] - spikes[-2]], [first, period], rtol=5e-4)
    rigged = simulate(scales.current_clamp(build(), current), round(12 * period))
    assert_allclose(np.diff(upward_crossings(rigged.time, rigged["cell.v"]))[-1], period, rtol=5e-4)


@pytest.mark.parametrize("build", CELLS)
def test_a_voltage_clamp_draws_the_current_of_an_ideal_one(build):
    step = -0.8 * build().get("v")
    rigged = simulate(scales.voltage_clamp(build()), 10, inputs={"command": step}, every=0.5)
    ideal = simulate(nested.clamp(build(), "v", 0.2 * build().get("v")), 10, dt=0.01, every=0.5)
    assert_allclose(rigged["cell.v"][2:], ideal["v"][2:], atol=0.005 * step)
    if build is scales.hodgkin_huxley:
        v, m, h, n = (ideal[name] for name in "vmhn")
        ionic = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.387)
        assert_allclose(rigged["rig.current"][2:], ionic[2:], atol=0.01 * np.abs(ionic).max())


@pytest.mark.parametrize(("build", "conductance"), list(zip(CELLS, [1, 1, 8], strict=True)))
def test_spikes_climb_a_hierarchy_of_any_cell(build, conductance):
    *_, current, _, period = CELLS[build]
    cell = scales.synaptic_cell(build(), conductance=conductance)
    model = scales.hierarchy(2, neurons=2, cell=cell)
    model = model.set({"cols.ss_to_ss.gain": 0, "cols.sp_to_sp.gain": 0, "forward.gain": 4})
    assert np.ptp(simulate(model, 50)["cols.*.v"], axis=0).max() < 1e-6
    run = simulate(model, round(6 * period), inputs={"cols[0].stimulus": 1.2 * current})
    assert len(upward_crossings(run.time, run["cols[1].ss.v"]))


def test_inhibition_lowers_the_potential():
    cell = scales.synaptic_cell(scales.hodgkin_huxley())
    near = linearise(cell, inputs={"inhibition": 1e6})
    assert_allclose(near["v"], 1.25 * -64.99638, rtol=1e-5)


def test_gap_junctions_pass_the_difference():
    conductances = np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0]])
    cells = scales.fitzhugh_nagumo().repeat(3).set({"v": [1, 0, 5]})
    model = compose({"cells": cells}, scales.gap_junctions("cells", conductances))
    run = simulate(model, 100)
    assert_allclose(run["cells.I"][0], [-2, 7, -5])
    assert nested.check(model).verdict == "holds"
    assert np.ptp(run["cells.v"][-1]) < 1e-3


@pytest.mark.parametrize("force", ["spring", "gravity"])
@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("heun", 2), ("rk4", 4)])
def test_bodies_keep_energy_and_momentum(force, method, order):
    momenta = np.random.default_rng(0).normal(size=(4, 3)) / 2
    model = scales.newtonian(4, force, masses=[1, 2, 1, 3], momenta=momenta)
    drifts = []
    for dt in (0.004, 0.002):
        run = simulate(model, 0.4, dt=dt, method=method)
        drifts.append(
            np.ptp(run["bodies.kinetic"].sum(axis=1) + run["pairs.potential"].sum(axis=1))
        )
        assert_allclose([run[f"bodies.p{axis}"][-1].sum() for axis in "xyz"], momenta.sum(axis=0))
    assert np.log2(drifts[0] / drifts[1]) > order - 0.1


def test_two_bodies_obey_kepler():
    places, momenta = [[0.5, 0, 0], [-0.5, 0, 0]], [[0, 0.5**0.5, 0], [0, -(0.5**0.5), 0]]
    model = scales.newtonian(2, "gravity", positions=places, momenta=momenta)
    run = simulate(model.set({"pairs.softening": 0}), 5)
    assert_allclose(upward_crossings(run.time, run["bodies[0].y"]), [2 * np.pi / 2**0.5], rtol=1e-5)
    roles = nested.partition(model, [f"bodies[0].p{axis}" for axis in "xyz"])
    assert (roles.active, roles.sensory) == tuple(
        {f"bodies[{i}].{a}" for a in "xyz"} for i in (0, 1)
    )


def test_theta_neurons_follow_their_mean_field():
    def flow(_, z):
        pulse = 1 - 4 / 3 * z.real + (z**2).real / 3
        return -1j * (z - 1) ** 2 / 2 + (z + 1) ** 2 * (-0.1 + 1j * (0.2 - 2 * pulse)) / 2

    exact = solve_ivp(flow, (0, 30), [0j], t_eval=np.arange(31), rtol=1e-10, atol=1e-12).y[0]
    for model, tolerance in ((scales.theta_mean_field(), 1e-3), (scales.theta_population(), 0.02)):
        run = simulate(model, 30, every=1, record=["x", "y"])
        assert np.abs(run["x"] + 1j * run["y"] - exact).max() < tolerance


def test_jansen_rit_has_its_published_bifurcations_and_rhythm():
    """Grimbert and Faugeras 2006, in spikes per second."""
    branch = nested.follow(scales.jansen_rit(), "p", -0.1, 0.4, steps=30)
    assert_allclose(MS * branch.hopf, [-12.15, 89.83, 315.70], atol=0.01)
    assert_allclose(MS * branch.folds[0], 113.58, atol=0.01)
    run = simulate(scales.jansen_rit(), 3000)
    assert 10 < MS / np.diff(upward_crossings(run.time, run["v"], 7.5))[-1] < 11.5


def test_wilson_cowan_follows_its_published_equations():
    def response(x, slope, threshold):
        return 1 / (1 + np.exp(-slope * (x - threshold))) - 1 / (1 + np.exp(slope * threshold))

    def flow(_, state):
        e, i = state
        excited = (response(np.inf, 1.3, 4) - e) * response(16 * e - 12 * i + 1.25, 1.3, 4)
        inhibited = (response(np.inf, 2, 3.7) - i) * response(15 * e - 3 * i, 2, 3.7)
        return (excited - e) / 8, (inhibited - i) / 8

    run = simulate(scales.wilson_cowan(), 300, every=1)
    exact = solve_ivp(flow, (0, 300), [0, 0], t_eval=run.time, rtol=1e-10, atol=1e-12).y.T
    assert_allclose(run[""], exact, atol=2e-3)
    assert np.ptp(run["e"][200:]) > 0.1


def test_the_basal_ganglia_match_spm():
    values = reference("bgt")
    for x, u, flow in zip(np.array(values["x"]), values["u"], values["f"], strict=True):
        model = scales.basal_ganglia().set({"*.v": x[::2], "*.w": x[1::2] / MS})
        run = simulate(model, 1, dt=1, method="euler", inputs={"stimulus": u})
        assert_allclose(np.diff(run[""], axis=0)[0] * np.tile([MS, MS**2], 5), flow, rtol=1e-11)
    slowest = linearise(scales.basal_ganglia()).eigenvalues[0] * MS
    assert_allclose([slowest.real, slowest.imag], values["eigenvalues"][0], rtol=1e-9)


def test_attention_raises_the_gain_and_is_an_edge():
    model = scales.attention()
    assert ("control", "higher") in nested.graph(model, "column").edges
    idle, attending = (linearise(model, inputs={"control.stimulus": u}) for u in (0, 50))
    gains = [near.transfer("lower.sp.v", "gate.out", 0.3) for near in (idle, attending)]
    assert_allclose(gains[1] / gains[0], 1 + 4 * attending["control.sp.rate"], rtol=1e-4)
    assert attending["control.sp.rate"] > 0.05


def test_gains_are_named_by_scale():
    model = scales.brain(2, None)
    by_column, by_network = nested.gains(model, "column"), nested.gains(model, "network")
    assert "visual.cols.sp_to_ss.gain" in by_column.intrinsic
    assert "visual.cols.forward_to_ss.gain" in by_column.afferent
    assert "visual.forward.gain" in set(by_column.extrinsic) & set(by_network.intrinsic)
    assert len(by_network.extrinsic) == 10
    assert not nested.graph(scales.dysconnection(model, 1), "column").edges
    weak = scales.dysconnection(model, 0.25, kind="intrinsic")
    assert (weak.get("visual.cols[0].ii_to_ss.gain"), weak.get("visual.forward.gain")) == (0.75, 1)


def partial_correlation(covariance):
    precision = np.linalg.inv(covariance)
    return -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])


@pytest.mark.parametrize(
    ("names", "exact"),
    [
        (["mu", "eta"], 0.227453),
        (["mu", "eta", "s"], -0.046809),
        (["mu", "eta", "s", "mu[t-1]"], 0),
        (["mu[t-1]", "eta"], -0.174256),
        (["mu[t-1]", "eta", "a[t-1]", "eta[t-1]"], 0),
        (["mu", "eta", "s", "a"], -0.017377),
    ],
)
def test_the_first_table_of_the_loop(names, exact):
    assert_allclose(
        partial_correlation(linearise(scales.loop()).covariance(names)), exact, atol=1e-6
    )
    run = simulate(scales.loop(), 1_000_000, seed=0)
    columns = [run[n[:-5]][:-1] if "[" in n else run[n][1:] for n in names]
    assert_allclose(partial_correlation(np.cov(columns)), exact, atol=0.005)


@pytest.mark.parametrize(
    ("share", "exact"),
    [
        (0, [0, 1.293525, 0.227453, 0]),
        (0.2, [-0.024, 1.248802, 0.185901, 0.24]),
        (0.4, [-0.063158, 1.229126, 0.126870, 0.631579]),
        (0.6, [-0.138462, 1.237454, 0.042216, 1.384615]),
        (0.8, [-0.342857, 1.282805, -0.093508, 3.428571]),
    ],
)
def test_the_second_table_of_the_loop(share, exact):
    world = compose({"it": scales.loop(), "poor": nested.unit("n[t] = -1", noise={"n": 1.5})})
    for model, at in (
        (scales.loop(share), ""),
        (nested.mix(world, "it.s", "poor.n", share), "it."),
    ):
        near, mu, eta = linearise(model), f"{at}mu", f"{at}eta"
        found = near.mean(mu), near.covariance(mu) ** 0.5, near.correlation(mu, eta), near.mean(eta)
        assert_allclose(found, exact, atol=1e-6)
        run = simulate(model, 1_000_000, seed=0)
        blocks = zip(*(run[path][1:].reshape(50, -1) for path in (mu, eta)), strict=True)
        found = np.array(
            [[m.mean(), m.std(), np.corrcoef(m, e)[0, 1], e.mean()] for m, e in blocks]
        )
        assert (np.abs(found.mean(axis=0) - exact) < 4 * found.std(axis=0) / 50**0.5).all()


@pytest.mark.parametrize(
    "build",
    [
        lambda: scales.loop(2),
        lambda: scales.newtonian(0),
        lambda: scales.newtonian(2, positions=[[1, 2]]),
        lambda: scales.newtonian(2, masses=[1, 0]),
        lambda: scales.theta_population(2.5),
        lambda: scales.voltage_clamp(scales.hodgkin_huxley),
        lambda: scales.column(cell=scales.hodgkin_huxley(), noise=1),
        lambda: scales.synaptic_cell(scales.neuron()),
        lambda: scales.gap_junctions("cells", [[0, -1], [-1, 0]]),
        lambda: scales.dysconnection(scales.column()),
        lambda: compose({"a": scales.gate()}, Link("a.out", "a.signal")),
    ],
)
def test_bad_arguments_are_refused(build):
    with pytest.raises(NestedError):
        build()


def test_bilinear_and_nonlinear_regions():
    model = scales.regions(
        ["A", "B", "C"],
        {("A", "B"): 0.4, ("u", "A"): 1},
        {("m", "A", "B"): 0.3, ("C", "B", "A"): 0.2},
    )
    model = model.set({"A.z": 1, "C.z": 2, "C.decay": 0})
    found = nested.simulate(model, 2000, inputs={"m": 1}, method="rk4")[""][-1, :2]
    assert found == pytest.approx(expm(2 * np.array([[-0.5, 0.4], [0.7, -0.5]]))[:, 0], abs=1e-7)
