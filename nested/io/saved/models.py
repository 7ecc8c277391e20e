"""The ``.nested`` format: a zip of ``model.json`` and the NumPy arrays that it names.

The JSON lists each distinct particle once, after its parts. ``values`` has a number for each name
of each particle, depth first: states, defined quantities, inputs, and then parameters.
"""

import json
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse
from attrs import asdict
from numpy.lib import format as npy

import nested
from nested._util.arrays import Array, positive_number, real_array
from nested._util.errors import NestedError, culprit
from nested._util.memory import require_memory
from nested.equations.equations import parse_equations
from nested.equations.firing import Firing
from nested.equations.synapses import Synapse
from nested.model.build import refuse_clashes, synapse, traits_of
from nested.model.layout import Assembly, Copies, Layout, Unit
from nested.model.links.link import Link, is_sparse
from nested.model.particle import Particle, checked_labels
from nested.model.paths.grammar import path_list
from nested.model.sources import checked_trains
from nested.model.validate import validated

VERSIONS = {"model": 2, "run": 2, "sweep": 2}
MAX_UNPACKED = 2**33
MAX_DESCRIPTION = 2**28


def header(kind: str) -> dict[str, Any]:
    return {"format": f"nested {kind}", "version": VERSIONS[kind], "library": nested.__version__}


def require_known(found: Any, *kinds: str) -> None:
    if not isinstance(found, dict) or found.get("format") not in [
        f"nested {kind}" for kind in kinds
    ]:
        raise NestedError("it was not written by nested.save.")
    if found["version"] > (newest := VERSIONS[found["format"].removeprefix("nested ")]):
        raise NestedError(
            f"it has format {found['version']}, from nested {found['library']!s:.20}, and this "
            f"version reads up to {newest}. Upgrade nested."
        )


class _ModelWriter:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._numbers = archive, dict[Layout, int]()
        self.layouts: list[dict[str, Any]] = []

    def array(self, values: Array) -> str:
        name = f"{len(self._archive.filelist)}.npy"
        with self._archive.open(name, "w", force_zip64=True) as stream:
            npy.write_array(stream, np.ascontiguousarray(values), allow_pickle=False)
        return name

    def layout(self, layout: Layout) -> int:
        if layout not in self._numbers:
            traits = {"scale": layout.scale, "blanket": layout.blanket and asdict(layout.blanket)}
            record = (
                traits
                | {"observer": layout.observer, "origins": layout.origins}
                | self._content(layout)
            )
            self._numbers[layout] = len(self.layouts)
            self.layouts.append(record)
        return self._numbers[layout]

    def _content(self, layout: Any) -> dict[str, Any]:
        if isinstance(layout, Unit):
            if function := culprit(layout.equations.functions):
                raise NestedError(
                    f"the model calls your function {function.name!r}, and a file holds no code. "
                    "Write it out in the equations, or keep the script that builds the model. "
                    "A run's samples can be saved from its to_xarray()."
                )
            names = "equations", "params", "inputs", "noise"
            record = dict(
                zip(names, layout.equations.source, strict=True), kind="unit", dt=layout.dt
            )
            if firing := layout.equations.firing:
                trains = firing.trains and list(
                    map(self.array, (firing.trains.times, firing.trains.trains))
                )
                record["firing"] = asdict(firing, recurse=False) | {"trains": trains}
            return record
        if isinstance(layout, Copies):
            variants = list(map(self.layout, layout.variants))
            return {
                "kind": "repeat",
                "variants": variants,
                "which": self.array(layout.which),
                "labels": layout.labels,
                "lumps": layout.lumps,
            }
        coarse = layout.closed_form
        return {
            "kind": "composite",
            "parts": {name: self.layout(part) for name, part in layout.parts.items()},
            "links": list(map(self._link, layout.links)),
            "inputs": layout.inputs,
            "outputs": dict(layout.outputs),
            "closed_form": coarse and [self.layout(coarse[0]), self.array(np.array(coarse[1]))],
        }

    def _link(self, link: Link) -> dict[str, Any]:
        record = asdict(link, recurse=False)
        del record["gain"]
        record["through"] = link.synapse and asdict(link.synapse)
        for name in ("weight", "delay"):
            if is_sparse(value := record[name]):
                record[name] = [
                    value.shape,
                    *map(self.array, (value.data, value.indices, value.indptr)),
                ]
            elif isinstance(value, np.ndarray):
                record[name] = self.array(value)
        return record


def write_model(model: Particle, stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        writer = _ModelWriter(archive)
        writer.layout(model.layout)
        record = header("model") | {
            "particles": writer.layouts,
            "values": writer.array(model.values),
        }
        if (edges := getattr(model, "edges", None)) is not None:
            facts = {name: getattr(model, name) for name in ("channels", "evidence", "note")}
            record["estimate"] = facts | {"edges": edges.to_dict("list")}
        archive.writestr("model.json", json.dumps(record, indent=1, default=_plain))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def _synapse(equations: str, params: Any, init: Any, on_pre: str, on_post: str) -> Synapse:
    return synapse(equations, params=dict(params), init=dict(init), on_pre=on_pre, on_post=on_post)


class _ModelReader:
    """Everything passes the checks that it would if a user had typed it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self.layouts = archive, list[Layout]()

    def array(self, name: str) -> Array:
        with self._archive.open(name) as stream:
            return npy.read_array(stream, allow_pickle=False)

    def add(self, record: dict[str, Any], most: int) -> None:
        traits = traits_of(record["scale"], record["blanket"], record["observer"])
        origins = None if record["origins"] is None else tuple(record["origins"])
        layout = self._layout(record, traits | {"origins": origins})
        named = all(type(own) is str for own in origins or ())
        placed = all(type(own) is int and 0 <= own < 2**31 for own in origins or ())
        if origins and not (isinstance(layout, Copies) and (named or placed)):
            raise ValueError("a group's origins are neither labels nor positions")
        if layout.size > most:
            raise ValueError("a particle is larger than its values")
        self.layouts.append(validated(layout))

    def _layout(self, record: dict[str, Any], traits: dict[str, Any]) -> Layout:
        if record["kind"] == "unit":
            source = (_tupled(record[name]) for name in ("equations", "params", "inputs", "noise"))
            return Unit(
                parse_equations(*source, firing=self._firing(record.get("firing"))),
                record["dt"] and positive_number(record["dt"], "dt"),
                **traits,
            )
        if record["kind"] == "repeat":
            variants = tuple(self.layouts[at] for at in record["variants"])
            which = self.array(record["which"])
            labels = record["labels"] and checked_labels(record["labels"])
            counts = {
                len(own)
                for own in (which, labels, traits["origins"])
                if own is not None and len(own)
            }
            if (
                len(counts) != 1
                or len(uses := np.bincount(which.clip(max=len(variants)))) != len(variants)
                or not uses.all()
            ):
                raise ValueError("a repeat's copies do not add up")
            lumps = _tupled(record.get("lumps"))
            if lumps is not None and (
                len(lumps) < len(which)
                or any(type(at) is not int or not 0 <= at < len(which) for at in lumps)
            ):
                raise ValueError("a repeat's lumps do not add up")
            return Copies(variants, which.astype(np.int32), labels, lumps, **traits)
        parts = {name: self.layouts[at] for name, at in record["parts"].items()}
        inputs = path_list(record["inputs"], "inputs")
        outputs = {name: path_list(paths, "An output") for name, paths in record["outputs"].items()}
        refuse_clashes({"a part": parts, "an input": inputs, "an output": outputs})
        if coarse := record["closed_form"]:
            small = self.particle(*coarse)
            coarse = small.layout, tuple(small.values.tolist())
        return Assembly(
            parts, tuple(map(self._link, record["links"])), inputs, outputs, coarse, **traits
        )

    def _firing(self, record: dict[str, Any] | None) -> Firing | None:
        if record is None:
            return None
        trains = record["trains"] and checked_trains(*map(self.array, record["trains"]))
        fields: dict[str, Any] = record | {"trains": trains}
        return Firing(**fields)

    def _link(self, record: dict[str, Any]) -> Link:
        numbers = (self._numbers(record[name]) for name in ("weight", "delay"))
        link = Link(
            record["source"],
            record["target"],
            next(numbers),
            next(numbers),
            record["name"],
            pairwise=record["pairwise"],
            through=_synapse(**record["through"]) if record.get("through") else None,
        )
        object.__setattr__(link, "labels", _tupled(record["labels"]))
        return link

    def _numbers(self, record: Any) -> Any:
        if not isinstance(record, list):
            return self.array(record) if isinstance(record, str) else record
        shape, data, indices, starts = record[0], *map(self.array, record[1:])
        matrix: Any = scipy.sparse.csr_array((data, indices, starts), tuple(shape))
        matrix.check_format()
        return matrix

    def particle(self, at: int, name: str) -> Particle:
        values = real_array(self.array(name), "A value")
        if values.shape != (self.layouts[at].size,):
            raise ValueError("its values do not fit its particles")
        return Particle(self.layouts[at], values)


def read_model(stream: IO[bytes]) -> Particle:
    with zipfile.ZipFile(stream) as archive:
        if "model.json" not in archive.namelist():
            raise NestedError("it was not written by nested.save.")
        size = sum(member.file_size for member in archive.filelist)
        if size > MAX_UNPACKED or archive.getinfo("model.json").file_size > MAX_DESCRIPTION:
            raise NestedError(
                f"it unpacks to {size:,} bytes. The limits are {MAX_UNPACKED:,} in all, and "
                f"{MAX_DESCRIPTION:,} for model.json."
            )
        require_memory(3.0 * size, "Loading it", "Use a machine with more.")
        require_known(record := json.loads(archive.read("model.json")), "model")
        reader = _ModelReader(archive)
        for particle in record["particles"]:
            reader.add(particle, size // 8)
        model = reader.particle(-1, record["values"])
    return _with_edges(model, **record["estimate"]) if "estimate" in record else model


def _with_edges(
    model: Particle, channels: list[Any], edges: Any, evidence: str, note: str
) -> Particle:
    import pandas as pd

    from nested.inference.estimation.estimates import Estimate

    return Estimate(
        model.layout, model.values, _tupled(channels), pd.DataFrame(edges), evidence, note
    )
