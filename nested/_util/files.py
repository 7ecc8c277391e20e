"""Names of files, and writing one whole or not at all."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nested._util.errors import NestedError

File = str | os.PathLike[str]
DRAFT = re.compile(r"\.(?P<host>[0-9a-f]{8})(?P<process>[0-9a-f]{8})[0-9a-f]{16}\.part")
DAY = 86_400


def checked_path(file: object, what: str) -> Path:
    if not isinstance(file, str | os.PathLike) or "\0" in str(file):
        raise NestedError(f"{what} must be a name on disk, as text or a Path, got {file!r:.60}.")
    return Path(os.path.expanduser(file))  # noqa: PTH111, since Path's raises for an unknown user


@contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """A draft to write, which takes the file's place only once it is whole."""
    file, host = file.resolve(), f"{zlib.crc32(platform.node().encode()):08x}"
    _remove_abandoned_drafts(file.parent, host)
    draft = file.with_name(f".{host}{os.getpid():08x}{secrets.token_hex(8)}.part")
    try:
        with draft.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path, host: str) -> None:
    """A process that is killed cannot remove its own. On another machine, only age shows that."""
    with suppress(OSError):
        for name in filter(None, map(DRAFT.fullmatch, os.listdir(folder))):  # noqa: PTH208
            import psutil

            draft = folder / name[0]
            ended = name["host"] == host and not psutil.pid_exists(int(name["process"], 16))
            if ended or time.time() - draft.stat().st_mtime > DAY:
                draft.unlink()
