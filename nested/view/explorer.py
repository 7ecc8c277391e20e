"""``explore``: one page that holds a model, its violations and a run."""

import base64
import hashlib
import json
import zlib
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.files import File, replacing
from nested.blankets.checks import check
from nested.blankets.graph.nodes import particles_at
from nested.blankets.graph.wiring import wiring_of
from nested.io.files import named_in_errors
from nested.model.display import equations_of
from nested.model.flatten import census
from nested.model.layout import Assembly, Copies, Layout
from nested.model.particle import Particle, require_particle
from nested.model.paths.kinds import state_addresses
from nested.simulation.run import Run, recorded_columns
from nested.view.roles import COLOURS, FORBIDDEN_COLOUR

MOST_NUMBERS = 20_000_000  # addresses and edges
VIOLATIONS_LISTED, VIOLATIONS_DRAWN = 100, 50_000
LINKS_LISTED = 30
TRACE_BYTES, SAMPLES = 1_500_000, (100, 600)
SCRIPTS = ("model.js", "stage.js", "panel.js", "page.js")
SIGNATURE = b'name="generator" content="nested"'


@frozen(repr=False)
class Page:
    """The explorer. As the last thing in a notebook's cell, it shows there."""

    html: str
    file: Path | None

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width:100%;height:640px;border:1px solid #ccc"'
        return f'<iframe title="Model explorer" {frame} srcdoc="{escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<Explorer page{f' at {self.file}' if self.file else ''}>"


def explore(model: Particle, file: File | None = None, run: Run | None = None) -> Page:
    """Write a page, which needs no server or network, for zooming through a model and a run.

    It replaces an earlier page of the explorer, but no other file.
    """
    layout = require_particle(model, "The model").layout
    if run is not None and (not isinstance(run, Run) or run.model != model):
        raise NestedError("run must be a run of this model, with these values. Pass run.model.")
    wiring, report = wiring_of(model), check(model)
    if (size := layout.size + len(wiring.sources)) > MOST_NUMBERS:
        raise NestedError(
            f"The model has {size:,} variables, parameters and edges, and a page holds "
            f"{MOST_NUMBERS:,}. Explore one part of it, or zoom out first."
        )
    numbers = {part: at for at, part in enumerate(census(layout))}
    data = {
        "layouts": [_described(part, numbers) for part in numbers],
        "verdict": [report.verdict, repr(report).partition("\n")[0].partition(": ")[2]],
        "violations": list(map(str, report.first(VIOLATIONS_LISTED))),
        "scales": {scale: particles_at(layout, scale)[1] for scale in model.scales},
        "arrays": {
            "values": _packed(model.values, "f8"),
            "isNode": _packed(wiring.is_node, "u1"),
            "starts": _packed(wiring.children.starts, "i4"),
            "children": _packed(wiring.children.neighbours, "i4"),
            "broken": _packed(report.ends[:VIOLATIONS_DRAWN], "i4"),
        },
    }
    if run is not None:
        with np.errstate(all="ignore"):
            data["time"], traces = _traces(run)
        data["arrays"] |= traces  # type: ignore[operator]
    html = _filled(data)
    if file is None:
        return Page(html, None)
    with named_in_errors(file, "write") as path:
        if path.suffix.lower() not in (".html", ".htm"):
            raise NestedError("the page goes in a file whose name ends in .html.")
        _refuse_other_page(path)
        with replacing(path) as stream:
            stream.write(html.encode())
    return Page(html, path.resolve())


def _refuse_other_page(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as stream:
            if SIGNATURE not in stream.read(200):
                raise NestedError(
                    "it is not a page of the explorer. Name a new file, or delete that one."
                )


def _described(part: Layout, numbers: dict[Layout, int]) -> dict[str, Any]:
    count = len(part.offsets) - 1
    unnamed = isinstance(part, Copies) and part.labels is None
    alike = isinstance(part, Copies) and len(part.variants) == 1
    links = part.links if isinstance(part, Assembly) else ()
    return {
        "scale": part.scale,
        "observer": part.observer,
        "repeat": isinstance(part, Copies),
        "size": part.size,
        "states": len(state_addresses(part)),
        "count": count,
        "parts": [numbers[part.child(at)] for at in range(1 if alike else count)],
        "names": None if unnamed else list(map(part.child_name, range(count))),
        "slots": list(part.slots),
        "kinds": [len(own) for own in (part.own.flows, part.own.definitions, part.own.inputs)],
        "equations": equations_of(part),
        "blanket": part.blanket
        and {role: getattr(part.blanket, role) for role in ("sensory", "active", "external")},
        "links": [*map(str, links[:LINKS_LISTED]), *["..."] * (len(links) > LINKS_LISTED)],
    }


def _packed(array: Array, kind: str) -> list[str]:
    return [kind, base64.b64encode(zlib.compress(array.astype(f"<{kind}").tobytes())).decode()]


def _traces(run: Run) -> tuple[list[float], dict[str, list[str]]]:
    """One byte a sample, where 255 stands for a value that is not finite.

    Each stretch of time gives the one sample at which the variables are furthest from their means,
    so that spikes keep their height, and a mean of several is still of one moment.
    """
    addresses, columns, data = recorded_columns(run)
    if len(addresses) > (most := TRACE_BYTES // SAMPLES[0]):
        chosen = np.sort(np.random.default_rng(0).choice(len(addresses), most, replace=False))
        addresses, columns = addresses[chosen], columns[chosen]
    count = min(len(run.time), SAMPLES[1], TRACE_BYTES // max(1, len(addresses)))
    starts = np.arange(count) * len(run.time) // count
    stretches = np.split(data, starts[1:])
    some = data[:: max(1, len(run.time) // SAMPLES[1]), columns]
    centre, spread = np.nan_to_num(some).mean(axis=0), np.nan_to_num(some).std(axis=0) + 1e-30
    values = np.array(
        [
            own[(((own[:, columns] - centre) / spread) ** 2).sum(axis=1).argmax(), columns]
            for own in stretches
        ],
        float,
    )
    finite = np.ma.masked_invalid(values)
    low, span = (np.ma.filled(own, 0) for own in (finite.min(axis=0), finite.ptp(axis=0)))
    levels = np.ma.filled((254 * (finite - low) / np.where(span > 0, span, 1)).round(), 255)
    arrays = {
        "traced": (addresses, "i4"),
        "low": (low, "f8"),
        "span": (span, "f8"),
        "levels": (levels.T, "u1"),
    }
    return [run.time[0], run.time[-1], count], {name: _packed(*own) for name, own in arrays.items()}


def _filled(data: dict[str, Any]) -> str:
    """A content security policy lets the page run only its own script, and fetch nothing."""

    def asset(name: str) -> str:
        return (files("nested.view") / "page" / name).read_text("utf-8")

    script = "\n".join(map(asset, SCRIPTS))
    colours = COLOURS | {"forbidden": FORBIDDEN_COLOUR}
    return Template(asset("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        colours="".join(f"--{name}:{colour};" for name, colour in colours.items()),
        style=asset("page.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )
