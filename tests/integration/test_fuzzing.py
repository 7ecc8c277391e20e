"""Mangled equations, paths and files raise nothing but ``NestedError``.

``python tests/integration/test_fuzzing.py SECONDS`` goes on for longer, with other seeds.
"""

import json
import random
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import nested
import scales

SAMPLE = Path(__file__).parents[1] / "data" / "format_1" / "model.nested"
WORDS = [
    *"()[]*.,:;=<>-+/%#\\\"'\n \0é_0",
    "**",
    "if",
    "else",
    "not",
    "t",
    "[t-1]",
    "dt",
    "1e999",
    "9" * 30,
    "exp(",
    "lambda",
    "x",
    "\ud800",
]
JUNK = [
    None,
    True,
    -1,
    0,
    1.5,
    10**12,
    "",
    "x",
    "0.npy",
    "../a",
    [],
    [0],
    [[1]],
    {},
    {"a": 1},
    float("nan"),
]
MODEL = scales.network(nested.Connectome(["V1", "V1", "9.46d"], [[0, 1, 1]] * 3))


def mangled(rng, text):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = (
            text[:at]
            + rng.choice(WORDS) * rng.choice([0, 1, 1, 1, 300])
            + text[at + rng.randrange(3) :]
        )
    return text


def equations(rng, _):
    texts = [
        "dx/dt = -x/a + exp(I)*y\ny = x**2 if x > 0 else max(a, t)",
        "x[t] = a*x[t-1] + I; y = x[t-2] % 3",
    ]
    nested.unit(mangled(rng, rng.choice(texts)), params={"a": 1}, inputs=["I"])._repr_html_()


def paths(rng, _):
    path = mangled(
        rng, rng.choice(['regions["9.46d"].cols[0:1].*.v', "regions[V1].cols[-1].ss.tau"])
    )
    rng.choice([MODEL.paths, MODEL.get, MODEL.part])(path)


def model_files(rng, folder):
    with zipfile.ZipFile(SAMPLE) as old, zipfile.ZipFile(folder / "a.nested", "w") as new:
        holder = record = json.loads(old.read("model.json"))
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            key = "particles" if holder is record and rng.random() < 0.9 else key
            if not isinstance(holder[key], dict | list) or not holder[key] or rng.random() < 0.15:
                break
            holder = holder[key]
        holder[key] = (
            mangled(rng, holder[key])
            if isinstance(holder[key], str) and rng.random() < 0.5
            else rng.choice(JUNK)
        )
        for name in old.namelist():
            new.writestr(name, json.dumps(record) if name == "model.json" else old.read(name))
    model = nested.load(folder / "a.nested")
    repr(model), nested.check(model), nested.simulate(model, 0)


def tables(rng, folder):
    text = mangled(
        rng,
        rng.choice(
            [",a,b\na,0,1.5\nb,2,0\n", "source,target,weight\na,b,1\nb,c,2\n", "t;x\n0;1,5\n1;2\n"]
        ),
    )
    (folder / "a.csv").write_bytes(text.encode(errors="surrogatepass"))
    rng.choice([nested.read_recording, lambda file: nested.read_connectome(file, rows="both")])(
        folder / "a.csv"
    )


TARGETS = {equations: 1500, paths: 1500, model_files: 60, tables: 600}


def attempt(target, seed, folder):
    try:
        with suppress(nested.NestedError):
            target(random.Random(seed), folder)
    except Exception as error:
        return f"{target.__name__}, seed {seed}: {error!r:.200}"
    return None


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_else_is_raised(target, tmp_path):
    assert not [
        fault for seed in range(TARGETS[target]) if (fault := attempt(target, seed, tmp_path))
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for target in TARGETS:
            end, slowest = time.monotonic() + float(sys.argv[1]) / len(TARGETS), 0
            for seed in count(10_000):
                if (start := time.monotonic()) > end:
                    break
                if fault := attempt(target, seed, Path(folder)):
                    print(fault)
                slowest = max(slowest, time.monotonic() - start)
            print(f"{target.__name__}: {seed - 10_000:,} cases, the slowest {slowest:.2f} s")
