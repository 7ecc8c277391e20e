"""Exact independence and leaks."""

import math
import pickle

import pytest
from scipy.stats import multivariate_normal

import nested
import scales
from nested import Partition
from tests.dependence.samples import four

ROLES = Partition(internal="mu", active="a", sensory="s", external="eta")
RING = {"eta": "-a", "s": "eta", "mu": "s", "a": "mu"}
SPIN = {"eta": "mu", "s": "0", "mu": "-eta", "a": "0"}
LOOP = [
    ("mu", (), 0.227453),
    ("mu", "s", -0.046809),
    ("mu", ["s", "mu[t-1]"], 0),
    ("mu[t-1]", (), -0.174256),
    ("mu[t-1]", ["a[t-1]", "eta[t-1]"], 0),
    ("mu", ["s", "a"], -0.017377),
]
COLUMNS = Partition(
    ["cols[0].ss", "cols[0].ii", "cols[0].dp"],
    "cols[0].sp",
    "cols[1].dp",
    ["cols[1].ss", "cols[1].sp", "cols[1].ii"],
)


def covers(result, value):
    return result.interval[0] <= value <= result.interval[1]


@pytest.fixture(scope="module")
def long_loop():
    return nested.simulate(scales.loop(), 200_000, seed=1)


@pytest.mark.parametrize(("x", "given", "exact"), LOOP)
def test_the_loop(long_loop, x, given, exact):
    result = nested.independence(scales.loop(), x, "eta", given)
    assert (result.method, result.correlation) == ("exact", pytest.approx(exact, abs=1e-6))
    assert result.information == pytest.approx(-math.log(1 - result.correlation**2) / 2, abs=1e-15)
    measured = nested.independence(long_loop, x, "eta", given)
    assert covers(measured, round(result.information, 14))
    assert (measured.p_value < 1e-4) == bool(exact)


@pytest.mark.parametrize(
    ("model", "flow", "correlation", "instant", "history"),
    [
        (four(RING), "holds", 0, 0, 0),
        (four(RING, (2, 0.5, 1, 0.5)), "holds", -0.323457, 0.055256, 0),
        (four(SPIN), "broken", 0, 0, math.sqrt(2) - 1),
    ],
)
def test_flow_instant_and_history_differ(model, flow, correlation, instant, history):
    leak = nested.leak(model, ROLES)
    assert nested.check(model, ROLES).verdict == flow
    found = leak.instant.correlation, leak.instant.information, leak.history.information
    assert found == pytest.approx((correlation, instant, history), abs=1e-6)
    # Euler's scheme keeps the flow rules from one step to the next.
    measured = nested.leak(nested.simulate(model, 8000, dt=0.01, method="euler", seed=2), ROLES)
    assert covers(measured.instant, instant)
    assert covers(measured.history, history)
    assert measured.history.interval[1] - measured.history.interval[0] < 0.08


def test_coarse_sampling_makes_a_true_blanket_leak_a_little():
    run = nested.simulate(four(RING, (2, 0.5, 1, 0.5)), 100_000, dt=0.05, every=1, seed=0)
    history = nested.leak(run, ROLES).history
    assert (history.p_value < 1e-6, history.under(0.1), history.under(1e-4)) == (True, True, False)
    assert history.under(history.information) is None


@pytest.mark.parametrize(("equal", "nats"), [(True, 9.201965e-4), (False, 5.99795e-5)])
def test_the_microcircuit(equal, nats):
    """The noise on ``w`` is equal, or else scaled by each population's time constant."""
    model = scales.hierarchy(2, delay=0, noise=1)
    for name in ("ss", "sp", "ii", "dp") * equal:
        tau = model.get(f"cols[0].{name}.tau")
        model = model.replace(f"cols.{name}", scales.population(tau=tau, noise=1e-3))
    leak = nested.leak(model, COLUMNS)
    assert (leak.instant.method, leak.history.information) == ("linearised", 0)
    assert leak.instant.information == pytest.approx(nats, rel=1e-6)
    if equal:
        measured = nested.leak(nested.simulate(model, 1e6, every=2, seed=0), COLUMNS).instant
        assert (covers(measured, nats), covers(measured, 0)) == (True, False)


def test_the_integral_agrees_that_sound_flow_leaks_no_history():
    from nested.dependence.models.exact import information_rate
    from nested.dependence.questions import variables_by_role

    near = nested.linearise(scales.hierarchy(2, delay=8, noise=1))
    inner, blanket, outer = variables_by_role(near, COLUMNS)[1]
    assert information_rate(near, inner, outer, blanket) < 1e-9
    assert information_rate(near, inner, outer, blanket[:2]) > 1e-5


@pytest.mark.parametrize("delay", [0, 2.5])
def test_a_delay_shifts_dependence_and_keeps_the_rate(delay):
    cell = nested.unit("dx/dt = I - x", inputs=["I"], noise={"x": 1})
    model = nested.compose({"a": cell, "b": cell}, [nested.Link("a.x", "b.I", 2, delay)])
    assert nested.independence(model, f"a.x[t-{delay}]", "b.x").correlation == pytest.approx(
        1 / math.sqrt(3), abs=1e-6
    )
    rate = nested.leak(model, Partition("b", external="a")).history.information
    assert rate == pytest.approx((math.sqrt(5) - 1) / 2, rel=1e-5)


def test_a_state_without_noise_reveals_what_drives_it():
    model = nested.unit("dx/dt = -x\ndy/dt = x - y\nz = 2*x", noise={"x": 1})
    leak = nested.leak(model, Partition("y", external="x"))
    assert (leak.instant.information, leak.history.information) == (
        pytest.approx(math.log(2) / 2),
        math.inf,
    )
    assert nested.independence(model, "x", "z").information == math.inf
    assert nested.independence(model, "x", "y", "z").information == 0


CHAIN = Partition("m", sensory="s", external="e")


def chain(world, noise, start=0, sensed="e", sensor_noise=1):
    return nested.unit(
        f"de/dt = {world}; ds/dt = -s + {sensed}; dm/dt = (s - m)/2",
        noise={"e": noise, "s": sensor_noise, "m": 0.1},
        init={"e": start},
        dt=0.01,
    )


def stepping(gain):
    text = f"e[t] = tanh({gain}*e[t-1]); s[t] = s[t-1]/2 + e[t-1]; m[t] = m[t-1]/2 + s[t-1]"
    return nested.unit(text, noise=dict.fromkeys("esm", 0.1), init={"e": 1})


def fed_back(gain):
    model = nested.unit(
        f"de/dt = {gain}*tanh(I) - e; ds/dt = e - s; dm/dt = s - m",
        inputs=["I"],
        noise=dict.fromkeys("esm", 0.2),
        init={"e": 2},
    )
    return nested.compose({"u": model}, [nested.Link("u.e", "u.I", 1, 3)])


def roles_in(model):
    external, sensory, internal = model.states[:3]
    return Partition(internal, sensory=sensory, external=external)


def test_a_world_with_two_wells_is_refused_with_two_ways_on():
    model = chain("4*(e - e**3)", 1, 1, "3*sigmoid(-8*e) + 0.01*e")
    for ask in (
        lambda: nested.mechanics(model, CHAIN),
        lambda: pickle.loads(pickle.dumps(nested.leak(model, CHAIN))).instant,
        lambda: nested.leak(model, Partition("s", "m", external="e")).history,
        lambda: nested.independence(model, "m", "e"),
        lambda: nested.independences(model, [("m", "s"), ("m", "e")]),
    ):
        with pytest.raises(nested.NestedError, match=r"not described.*simulate.*linearise\(model"):
            ask()
    assert nested.mechanics(nested.linearise(model), CHAIN).relative_entropy < 1e-8
    run = nested.simulate(model, 20_000, every=1, seed=0)
    assert nested.independence(run, ["m", "s"], "e", nonlinear=True).information > 0.3
    assert nested.leak(model, CHAIN).history.information == 0  # by the wiring alone


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (chain("4*(e - e**3)", 0.1, 1), "another attractor"),  # a barrier of 200 nats
        (chain("4*(e - e**3) - 0.8", 0.15, 1), "another attractor"),
        (chain("-e + 20*sigmoid(4*(e - 5))", 0.5), "another attractor"),
        (chain("-e - 60*(e - 3)*exp(-4*(e - 3)**2)", 0.6), "another attractor"),  # narrow, deep
        (chain("(e - e**3)/300", 0.01, 1), "another attractor"),
        (stepping(2), "another attractor"),
        (fed_back(2), "another attractor"),
        (chain("-e + e**3", 0.2), "infinity"),
        (chain("-e - e**3", 1.5), "path of 'e'"),
        (chain("-e", 1, sensed="e**2"), "departs"),
        (chain("-e", 1, sensor_noise="exp(e)"), "path of 's'"),
        (chain("-(e + e**3)/1e8", 1e-5), "too stiff"),
    ],
)
def test_what_the_linearisation_does_not_describe_is_refused(model, reason):
    with pytest.raises(nested.NestedError, match=reason):
        nested.mechanics(model, roles_in(model))


@pytest.mark.parametrize(
    "model",
    [
        chain("4*(e - e**3) + 0.5", 0.3, 1),  # the other well has e**-22 of the weight
        chain("-e - 0.1*e**3", 1),
        chain("-tanh(e)", 0.2),
        chain("-e/(1 + e**2)", 0.2),
        chain("1 - exp(e)", 0.2),
        chain("e*(1 - e)", "0.1*e", 1),
        chain("1 - e", "0.2*sqrt(e)", 1),
        chain("-sin(e)", 0.2, sensed="sin(e)"),  # the next well is the same phase
        chain("-e", 1, sensor_noise="1 + 0.05*e"),
        stepping(0.5),
        fed_back(0.5),
    ],
)
def test_what_it_describes_agrees_with_a_run(model):
    names = list(model.states)
    found = nested.mechanics(model, roles_in(model))
    options = {} if model.discrete else {"dt": 0.02}
    run = nested.simulate(model, 30_000, every=1, seed=0, **options)
    covariance = run.to_pandas(names)[50:].cov().to_numpy()[1:, 1:]
    entropy = multivariate_normal(cov=covariance).entropy()
    assert found.self_entropy == pytest.approx(entropy, abs=0.08)
    measured = nested.independence(run, names[1:], names[0]).information
    assert found.relative_entropy == pytest.approx(measured, abs=0.03)


def test_what_lies_downstream_of_the_question_does_not_matter():
    model = nested.unit(
        "de/dt = -e; ds/dt = e - s; dw/dt = 4*(w - w**3) + s; dz/dt = z**3 - z + s; r = tanh(s/9)",
        noise=dict.fromkeys("esw", 1),
        init={"w": 1},
    )
    for name in ("s", "r"):
        assert nested.independence(model, name, "e").correlation == pytest.approx(1 / math.sqrt(6))
    with pytest.raises(nested.NestedError, match="path of 'w'"):
        nested.independence(model, "w", "e")
