"""The kernel cache. It only saves time, so any trouble with it means compiling again."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs

DIGEST_SIZE = hashlib.sha256().digest_size
KEPT_FILES = 2000


def read(name: str) -> bytes | None:
    try:
        stored = (_folder() / f"{name}.o").read_bytes()
    except OSError:
        return None
    code = stored[DIGEST_SIZE:]
    return code if stored[:DIGEST_SIZE] == _seal(name, code) else None


def write(name: str, code: bytes) -> None:
    with suppress(OSError):
        folder = _folder()
        draft = folder / f"{name}.{os.getpid()}.o"
        draft.write_bytes(_seal(name, code) + code)
        draft.replace(folder / f"{name}.o")
        files = list(folder.glob(f"{'[0-9a-f]' * len(name)}*.o"))
        if len(files) > KEPT_FILES:
            for file in sorted(files, key=os.path.getatime)[: KEPT_FILES // 2]:
                file.unlink()


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _folder() -> Path:
    """The files are machine code, so a folder that others can write to is never used."""
    folder = (
        Path(os.environ.get("NESTED_CACHE") or platformdirs.user_cache_dir("nested")) / "kernels"
    )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (
        status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise PermissionError(folder)
    return folder
