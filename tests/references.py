import json
from pathlib import Path

MS = 1000  # in a second, which is SPM's unit of time


def reference(name):
    return json.loads((Path(__file__).parent / "data" / f"{name}.json").read_text())
