"""``nested check``: the verdict on a model's declared blankets, or on a partition."""

from typing import Any

from attrs import asdict, frozen

import nested
from nested.blankets.roles import ROLES

VIOLATIONS_LISTED = 1000


@frozen
class CheckResult:
    text: str
    facts: dict[str, Any]


def checked(
    source: nested.Particle | nested.Connectome, roles: dict[str, list[str]], scale: str
) -> CheckResult:
    if roles:
        return _graded(source, roles, scale)
    if scale != "state":
        raise nested.NestedError("--scale applies to a partition. Give one with --internal.")
    if isinstance(source, nested.Connectome):
        advice = "A connectome declares no blanket. Name some regions with --internal."
        return CheckResult(f"vacuous: {advice}", {"verdict": "vacuous", "notes": [advice]})
    report = nested.check(source)
    fields = ("particle", "source", "target", "kind", "links")
    listed = report.first(VIOLATIONS_LISTED)
    facts = {
        "verdict": report.verdict,
        "by_scale": [{"scale": label, **asdict(tally)} for label, tally in report.by_scale.items()],
        "violations": [{name: getattr(one, name) for name in fields} for one in listed],
        "complete": report.complete and len(listed) == len(report.ends),
    }
    return CheckResult(str(report), facts)


def _graded(source: Any, roles: dict[str, list[str]], scale: str) -> CheckResult:
    if roles.keys() == {"internal"}:
        partition = nested.partition(source, roles["internal"], scale)
    else:
        partition = nested.Partition(**roles)
    grade = nested.grade(source, partition, scale)
    lines = [str(grade)]
    facts: dict[str, Any] = {
        "verdict": grade.verdict,
        "partition": _listed(partition),
        "sizes": grade.sizes,
        "breaches": {
            kind: asdict(breach, filter=lambda field, _: field.name != "between")
            for kind, breach in grade.breaches.items()
        },
        "notes": grade.notes,
    }
    if grade.verdict == "broken":
        mended = nested.repair(source, partition, scale)
        lines.append(f"The least repair\n{mended}")
        facts["repair"] = {
            "verdict": mended.verdict,
            "moved": sorted(mended.moved),
            "direct_only": sorted(mended.direct_only),
            "exact": mended.exact,
            "partition": mended.partition and _listed(mended.partition),
        }
    return CheckResult("\n".join(lines), facts)


def _listed(partition: nested.Partition) -> dict[str, list[str]]:
    return {role: sorted(getattr(partition, role)) for role in ROLES}
