"""Where samples go: into memory, or on into a file."""

from collections.abc import Mapping

import numpy as np
from numpy.lib import format as npy

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.files import File, checked_path
from nested._util.memory import require_memory


class MemorySink:
    def __init__(self, samples: int, width: int, dtype: str) -> None:
        require_memory(
            samples * (width * np.dtype(dtype).itemsize + 16.0),
            f"A recording of {samples:,} samples of {width:,} values",
            "Record fewer paths with record=, sample less often with every=, "
            "or stream to disk with file=.",
        )
        self._data = np.empty((samples, width), dtype)
        self.filled = 0

    def space(self) -> Array:
        """The rows still to fill, for a writer that then adds to ``filled``."""
        return self._data[self.filled :]

    def append(self, times: Array, rows: Array) -> None:
        self.space()[: len(rows)] = rows
        self.filled += len(rows)

    def data(self) -> Array:
        return self._data[: self.filled]


class FileSink:
    """A NumPy file of records, with the field ``t`` and one for each recorded path.

    The header is rewritten after each chunk, so an interrupted run leaves a readable file.
    """

    def __init__(self, file: File, widths: Mapping[str, int], dtype: str) -> None:
        self._file = checked_path(file, "file").absolute()
        if "t" in widths:
            raise NestedError("In a file, the field 't' is time. Record 't.*', or rename the part.")
        self._fields = np.dtype([("t", "f8"), *((p, dtype, (n,)) for p, n in widths.items())])
        self._block = np.dtype([("t", "f8"), ("values", dtype, (sum(widths.values()),))])
        self.filled = 0
        self._start = len(self._header())

    def _header(self) -> bytes:
        """Format 2.0, padded so that the length can grow in place."""
        start = ascii({"descr": self._fields.descr, "fortran_order": False})[:-1]
        text = f"{start}, 'shape': ({self.filled:20},)}}"
        text += " " * (-(len(text) + 13) % 64) + "\n"
        return npy.magic(2, 0) + len(text).to_bytes(4, "little") + text.encode()

    def append(self, times: Array, rows: Array) -> None:
        block = np.empty(len(rows), self._block)
        block["t"], block["values"] = times, rows
        try:
            with self._file.open("r+b" if self.filled else "xb") as stream:
                stream.seek(self._start + self.filled * block.itemsize)
                stream.write(block.tobytes())
                self.filled += len(rows)
                stream.seek(0)
                stream.write(self._header())
        except OSError as error:
            advice = "Name a new file in an existing folder; a recording never overwrites one."
            raise NestedError(
                f"Cannot write to {str(self._file)!r}: {error.strerror}. "
                + ("The samples so far are in it." if self.filled else advice)
            ) from error

    def data(self) -> Array:
        return np.asarray(
            np.memmap(self._file, self._block, "r", self._start, self.filled)["values"]
        )
