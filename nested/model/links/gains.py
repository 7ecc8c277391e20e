"""A model's named links, sorted by where they run at a scale."""

from attrs import frozen

from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.ends import far_ends
from nested.model.links.wires import wires
from nested.model.particle import Particle, require_particle, require_scale
from nested.model.paths.grammar import join


@frozen
class Gains:
    """Paths of gains, ready for ``get``, ``set`` and ``sweep``.

    ``intrinsic`` links lie within one particle, and ``extrinsic`` ones outside all of them.
    ``afferent`` links take a particle's own inputs inward, so an extrinsic signal passes both.
    """

    intrinsic: tuple[str, ...]
    extrinsic: tuple[str, ...]
    afferent: tuple[str, ...]


def gains(model: Particle, scale: str) -> Gains:
    """Tell the connections within the particles at a scale from those between them.

    >>> import scales
    >>> gains(scales.hierarchy(3), "column").extrinsic
    ('forward.gain', 'backward.gain')
    """
    require_scale(require_particle(model, "The model"), scale)
    found: dict[str, dict[str, None]] = {"intrinsic": {}, "extrinsic": {}, "afferent": {}}
    pending: list[tuple[str, Layout, bool]] = [("", model.layout, False)]
    for path, layout, within in pending:
        entering = layout.scale == scale and not within
        for wire in wires(layout) if isinstance(layout, Assembly) else ():
            if wire.link and wire.link.name:
                own = len(layout.own.inputs)
                inward = entering and (far_ends(layout)[0][wire.sources] < own).all()
                kind = "afferent" if inward else "intrinsic" if within or entering else "extrinsic"
                found[kind][join(path, f"{wire.link.name}.gain")] = None
        if isinstance(layout, Copies) and len(layout.variants) == 1:
            pending.append((path, layout.variants[0], within or entering))
            continue
        for at in range(len(layout.offsets) - 1):
            pending.append(
                (join(path, layout.child_name(at)), layout.child(at), within or entering)
            )
    return Gains(**{kind: tuple(paths) for kind, paths in found.items()})
