"""Which format a file's name stands for, and its bytes once they are unpacked."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from nested._util.errors import NestedError
from nested._util.memory import require_memory

ARRAY_FILES = (".mat", ".npy", ".npz", ".h5", ".hdf5")
GRAPH_FILES = (".graphml", ".gml")
WORKBOOKS = (".xlsx", ".xlsm")
MAX_UNPACKED = 2**30
BYTES_PER_BYTE = 20  # that reading a text file takes at its peak

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}

_MNE = "Use mne.io.read_raw(file).to_data_frame()"
_AS_CSV = ", and save that with to_csv()"
_AS_GRAPHML = ", and save that with networkx.write_graphml()"
_AS_NPY = ", and save the array with numpy.save()"
_NOT_READ = {
    ".edf .bdf .gdf": ("an EDF, BDF or GDF recording", _MNE),
    ".fif": ("a FIF recording", _MNE),
    ".vhdr .vmrk .eeg": ("part of a BrainVision recording", _MNE + " on its .vhdr"),
    ".set .fdt": ("part of an EEGLAB recording", _MNE + " on its .set"),
    ".cnt .mff .ds .sqd .snirf": ("an EEG, MEG or fNIRS recording", _MNE),
    ".nwb": ("an NWB file", "Open it with pynwb" + _AS_NPY),
    ".abf .smr .nev .ns5 .plx": ("an electrophysiology recording", "Open it with Neo" + _AS_NPY),
    ".nii .mgh .mgz": (
        "a NIfTI, CIFTI or FreeSurfer image",
        "Take its regions' signals with nilearn's NiftiLabelsMasker, or its matrix with "
        "nibabel.load(file).get_fdata()" + _AS_NPY,
    ),
    ".gii .annot": ("a GIFTI or FreeSurfer surface file", "Open it with nibabel" + _AS_NPY),
    ".trk .tck .trx": ("a tractogram", "Make a matrix of it with MRtrix's tck2connectome"),
    ".parquet .pq": ("a Parquet table", "Use pandas.read_parquet(file)" + _AS_CSV),
    ".feather .arrow": ("an Arrow table", "Use pandas.read_feather(file)" + _AS_CSV),
    ".xls .xlsb .ods .numbers": ("a spreadsheet that is not xlsx", "Save it as xlsx or csv"),
    ".json .jsonl": ("JSON", "Use pandas.read_json(file)" + _AS_CSV),
    ".rds .rda .rdata": ("R data", "Save it from R with write.csv()"),
    ".pkl .pickle .gpickle .joblib .pt": (
        "a pickle, which can run any code as it loads",
        "If you trust it, load it yourself, and save it as csv, npy or GraphML",
    ),
    ".gexf": ("a GEXF graph", "Use networkx.read_gexf(file)" + _AS_GRAPHML),
    ".net .paj": ("a Pajek graph", "Use networkx.read_pajek(file)" + _AS_GRAPHML),
    ".mtx": ("a Matrix Market file", "Use scipy.io.mmread(file).toarray()" + _AS_NPY),
    ".xml": ("XML", "If it is GraphML, end its name in .graphml. If not, save it as csv"),
    ".nc .zarr": ("netCDF or Zarr", "Use nested.load() for a run, or else xarray.open_dataset()"),
    ".nested": ("a saved model", "Use nested.load()"),
    ".tar .tgz .7z .rar .zst": ("an archive", "Unpack it, and give the file inside"),
}


def plain_name(file: Path) -> Path:
    """``edges.csv`` for ``edges.csv.gz``."""
    return file.with_suffix("") if file.suffix.lower() in _DECOMPRESSORS else file


def format_of(file: Path) -> str:
    """The ending, such as ``.csv``. A known format that is not read is refused, with the way in."""
    ending = plain_name(file).suffix.lower()
    for endings, (what, way_in) in _NOT_READ.items():
        if ending in endings.split():
            raise NestedError(f"it is {what}, and is not read here. {way_in}.")
    return ending


@contextmanager
def damage_reported(what: str) -> Iterator[None]:
    """A library that parses a damaged file can raise anything."""
    try:
        yield
    except NestedError, ImportError:
        raise
    except Exception as error:
        cause = str(error).partition(". ")[0].rstrip(".")
        raise NestedError(f"it is not a whole, readable {what} ({cause:.200}).") from error


def opened(file: Path) -> IO[bytes]:
    if plain_name(file) == file:
        return file.open("rb")
    with file.open("rb") as stream, damage_reported(f"{file.suffix} file"):
        return unpacked(stream, file.name)


def unpacked(stream: IO[bytes], name: str) -> io.BytesIO:
    """Measured first, since a compressed file does not say truly how much it holds."""
    if decompressor := _DECOMPRESSORS.get(Path(name).suffix.lower()):
        stream = decompressor(stream)
    size = stream.seek(MAX_UNPACKED + 1)  # it stops at the end, and keeps nothing in memory
    require_within_limit(size, name)
    require_memory(2.0 * size, f"Unpacking {name}", "Use a smaller file.")
    stream.seek(0)
    return io.BytesIO(stream.read())


def require_within_limit(size: int, name: str) -> None:
    if size > MAX_UNPACKED:
        raise NestedError(f"{name} unpacks to more than the limit of {MAX_UNPACKED:,} bytes.")


def size_of_members(stream: IO[bytes]) -> int:
    """What a zip unpacks to. Both xlsx and npz files are zips."""
    with zipfile.ZipFile(stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
    stream.seek(0)
    return size


def bytes_to_parse(file: Path) -> bytes:
    with opened(file) as stream:
        size = stream.seek(0, io.SEEK_END) if stream.seekable() else 0
        require_memory(BYTES_PER_BYTE * size, "Reading it", "Save it as npy, or use a part of it.")
        if size:
            stream.seek(0)
        return stream.read()


def decoded(content: bytes, name: str = "it") -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise NestedError(
            f"{name} is not UTF-8 text. If it is text, save it as UTF-8. If not, give its name "
            "the ending of its format, such as .mat, .xlsx or .gz."
        ) from None
