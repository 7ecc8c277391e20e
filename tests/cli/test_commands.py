import json
import re
import subprocess
import sys

import pytest

import nested
import scales
from nested.cli.main import main

SCRIPT = """
import nested, scales

def leaky(weight, name):
    parts = {"a": scales.neuron(), "b": scales.neuron()}
    return nested.compose(parts, [nested.Link("a.w", "b.I", weight, name=name)])

stepless = nested.unit("dx/dt = 1")
runaway = nested.unit("dx/dt = x**2", init={"x": 1}, dt=0.1)

def faulty():
    return 1 / 0
"""


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words):
        return main(["report", *words]), *capsys.readouterr()

    return run


def test_the_brain(tmp_path):
    command = [
        sys.executable,
        "-m",
        "nested",
        "report",
        "scales:brain",
        "--out",
        tmp_path / "a.html",
    ]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "cells: 32 x neuron" in out
    assert re.findall(r"(\w+) +holds +[\d,]+ +0", out) == [
        "brain",
        "network",
        "column",
        "population",
        "neuron",
    ]
    assert "5,120 states, time 0 to 200" in out


def test_values_go_to_the_function(report):
    code, out, _ = report("mine.py:leaky", "weight=0.5", "--duration", "3", "name=oops")
    assert code == 0
    assert "a: a.w -> b.w is internal->external, through the link oops" in out
    assert "time 0 to 3 " in out


def test_a_model_with_no_step(report):
    assert "--dt" in report("mine.py:stepless")[1]
    assert re.search(
        r"x +1 +1 +\S+ +0 +2\n", report("mine.py:stepless", "--dt", "0.5", "--duration", "2")[1]
    )


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["scales"], 2, "module:name"),
        (["scales:brian"], 2, "did you mean 'brain'"),
        (["nowhere:x"], 2, "no module 'nowhere'"),
        (["absent.py:x"], 2, "no file absent.py"),
        (["scales:hierarchy"], 2, "takes n=..."),
        (["scales:hierarchy", "3"], 2, "name=value"),
        (["scales:hierarchy", "n=three"], 2, "whole number"),
        (["scales:network", "connectome=absent.zip"], 2, "No such file"),
        (["mine.py:faulty"], 2, "ZeroDivisionError"),
        (["mine.py:nested"], 2, "must be a Particle"),
        (["mine.py:runaway"], 1, "x stopped being finite"),
    ],
)
def test_bad_input_gets_one_line(report, words, code, message):
    result, _, err = report(*words)
    assert (result, err.count("\n")) == (code, 1)
    assert message in err


@pytest.mark.parametrize("name", ["paupau", *(f"connectivity_{n}" for n in (68, 76, 192, 998))])
def test_real_connectomes(report, tvb_folder, name):
    code, out, _ = report("scales:network", f"connectome={tvb_folder / name}.zip")
    assert code == 0
    assert "obey the flow rules" in out
    assert "cols.sp.v" in out


@pytest.fixture
def check(report, tmp_path, capsys):
    (tmp_path / "chain.csv").write_text("source,target,weight\na,b,1\nb,c,3\nb,d,1\n")
    return lambda *words: (main(["check", *words]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("words", "code", "printed"),
    [
        ("scales:hierarchy n=2", 0, "holds: 11 declared"),
        ("scales:hierarchy n=4 --scale column --internal cols[0]", 0, "1 internal, 1 active"),
        ("mine.py:leaky weight=1 name=oops", 1, "through the link oops"),
        ("mine.py:stepless", 1, "vacuous"),
        ("chain.csv", 1, "--internal"),
        ("chain.csv --internal a", 0, "2 external"),
        ("chain.csv rows=both --internal a", 1, "vacuous"),
        ("chain.csv --internal b --external c", 1, "internal->external  75.0%"),
        ("chain.csv --internal z", 2, "no region 'z'"),
        ("chain.csv logs=True", 2, "did you mean 'log'"),
        ("absent.csv --json", 2, "Cannot read absent.csv"),
    ],
)
def test_check(check, words, code, printed):
    status, out, err = check(*words.split())
    assert (status, printed in (err if code == 2 else out)) == (code, True)


def test_check_as_json(check):
    facts = json.loads(check("mine.py:leaky", "weight=1", "name=oops", "--json")[1])
    assert (facts["verdict"], facts["violations"][0]["links"]) == ("broken", ["oops"])
    facts = json.loads(check("chain.csv", "--json", "--internal", "a", "b", "--external", "c")[1])
    assert facts["breaches"]["internal->external"]["worst"] == [["b", "c", 3]]
    assert facts["repair"]["moved"] == ["b"]


def test_saved_files_go_from_one_command_to_the_next(report, tmp_path, capsys):
    nested.save(scales.hierarchy(2), "model.nested")
    words = "run model.nested forward.gain=2 --duration 50 --input cols[0].stimulus=5 --out a.nc"
    assert [
        main(line.split()) for line in (words, "explore a.nc", "check a.nc", "report model.nested")
    ] == [0] * 4
    assert capsys.readouterr().out.count(str(tmp_path.resolve() / "explorer.html")) == 2
    wanted = nested.simulate(
        scales.hierarchy(2).set({"forward.gain": 2}), 50, inputs={"cols[0].stimulus": 5}
    )
    assert (nested.load("a.nc")[""] == wanted[""]).all()
    assert [main(["run", "a.nc", "--duration", "5", "--out", out]) for out in ("a.nc", "b.nc")] == [
        2,
        0,
    ]
    assert (nested.load("b.nc")[""] == wanted.resume(5)[""]).all()


def test_another_file_of_the_pages_name_is_left_alone(report, tmp_path):
    (tmp_path / "explorer.html").write_text("mine")
    assert "skipped: explorer.html: it is not a page of the explorer" in report("scales:neuron")[1]
    assert (main(["explore", "scales:neuron"]), (tmp_path / "explorer.html").read_text()) == (
        2,
        "mine",
    )


@pytest.mark.parametrize("command", ["explore", "report"])
def test_only_a_page_of_the_explorer_is_replaced(command, tmp_path, capsys):
    page, notes = tmp_path / "page.html", tmp_path / "notes.html"
    notes.write_text("<p>mine</p>")
    assert main([command, "scales:neuron", "--out", str(notes)]) == 2
    assert "not a page of the explorer" in capsys.readouterr().err
    assert notes.read_text() == "<p>mine</p>"
    written = []
    for model in ("scales:neuron", "scales:column"):
        assert main([command, model, "--out", str(page)]) == 0
        written.append(page.read_bytes())
    assert written[0] != written[1]


def test_a_run_is_replaced_only_when_that_is_asked_for(tmp_path, capsys):
    words = ["run", "scales:column", "--out", str(tmp_path / "a.nc"), "--duration"]
    assert (main([*words, "2"]), main([*words, "1"])) == (0, 2)
    assert "--overwrite" in capsys.readouterr().err
    assert nested.load(tmp_path / "a.nc").time[-1] == 2
    assert main([*words, "1", "--overwrite"]) == 0
    assert nested.load(tmp_path / "a.nc").time[-1] == 1


def test_a_report_whose_run_diverges_still_writes_its_page(tmp_path):
    nested.save(nested.unit("dx/dt = x*x", init={"x": 1}, dt=0.1), tmp_path / "a.nested")
    assert main(["report", str(tmp_path / "a.nested"), "--out", str(tmp_path / "a.html")]) == 1
    assert 'content="nested"' in (tmp_path / "a.html").read_text("utf-8")
