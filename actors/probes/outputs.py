"""Read what a candidate wrote: NetCDF, NPZ or CSV."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from weatherproof.actors.probes.terms import MAX_VALUES, Array, UnavailableError
from weatherproof.schemas.errors import near_miss
from weatherproof.schemas.netcdf_files import UNREADABLE, open_bytes, values_of
from weatherproof.schemas.text_files import wide_encoding

if TYPE_CHECKING:
    from weatherproof.actors.critics.telemetry.header import Header

MAX_BYTES = 128 * 2**20
_NO_VALUES = re.compile(rb'(?m)^ *(?:\*+|[",;][",; ]*) *\r?$')


@dataclass
class Outputs:
    present: list[str] = field(default_factory=list)
    """Every name in the file, whether or not it was read."""
    arrays: dict[str, Array] = field(default_factory=dict)
    dimensions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    is_table: bool = False

    def require(self, names: Iterable[str]) -> None:
        for name in sorted(names):
            if name not in self.arrays:
                has = f"it gave {', '.join(self.present[:12]) or 'nothing'}"
                guess = near_miss(name, self.present) or ""
                hint = f"{has}; {guess}" if guess.startswith("did") else has
                raise UnavailableError("missing", f"the candidate gave no `{name}`", hint)
            values = self.arrays[name]
            if values.dtype.kind not in "biufc" or not values.size:
                raise UnavailableError("missing", f"`{name}` holds no numbers")
            if not (finite := np.isfinite(values)).all():
                first = [int(n) for n in np.argwhere(~np.atleast_1d(finite))[0]]
                count = f"{values.size - finite.sum()} of {values.size} values, from index {first}"
                message = f"`{name}` is NaN, infinite or unwritten at {count}"
                raise UnavailableError("non_finite", message)


def read_outputs(name: str, data: bytes, wanted: Collection[str]) -> Outputs:
    if len(data) > MAX_BYTES:
        raise _too_large(f"the output is over {MAX_BYTES >> 20} MiB")
    read = {"nc": _netcdf, "npz": _npz, "csv": _table}[name.rpartition(".")[2].lower()]
    try:
        return read(data, wanted)
    except (*UNREADABLE, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UnavailableError("unreadable", f"`{name}` cannot be read: {error}") from None


def _too_large(message: str) -> UnavailableError:
    return UnavailableError("too_large", message, "write a coarser sample")


def _require_modest(name: str, shape: tuple[int, ...], width: int = 8) -> None:
    if math.prod(shape) > MAX_VALUES or math.prod(shape) * width > MAX_BYTES:
        raise _too_large(f"`{name}` has more than {MAX_VALUES:,} values")


def _npz(data: bytes, wanted: Collection[str]) -> Outputs:
    outputs, npy = Outputs(), np.lib.format
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.namelist():
            outputs.present.append(name := entry.removesuffix(".npy"))
            if name not in wanted:
                continue
            with archive.open(entry) as file:
                old = npy.read_magic(file) == (1, 0)
                header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = header(file)
                _require_modest(name, shape, dtype.itemsize)
                file.seek(0)
                outputs.arrays[name] = npy.read_array(file, allow_pickle=False)
    return outputs


def _netcdf(data: bytes, wanted: Collection[str]) -> Outputs:
    outputs = Outputs()
    with open_bytes(data) as dataset:
        outputs.present = list(dataset.variables)
        for name in (name for name in outputs.present if name in wanted):
            variable = dataset.variables[name]
            _require_modest(name, variable.shape)
            values = values_of(variable)
            if np.ma.is_masked(values) and values.dtype.kind in "iufc":
                values = np.where(np.ma.getmaskarray(values), np.nan, np.ma.getdata(values))
            outputs.arrays[name] = np.asarray(values)
            outputs.dimensions[name] = tuple(variable.dimensions)
            outputs.units[name] = str(getattr(variable, "units", ""))
    return outputs


def _require_every_row(data: bytes, header: "Header") -> None:
    """A log's reader passes over banners and blanks, but here they are values that were lost."""
    from weatherproof.actors.critics.telemetry.lines import Lines

    text = b"".join(block or b"\n" for block in Lines().feed(data))
    for lost in _NO_VALUES.finditer(text):
        if (line := text.count(b"\n", 0, lost.start()) + 1) > header.line.number:
            raise ValueError(f"line {line}: `{lost[0].decode().strip()[:40]}` holds no number")
    has_labels = len(header.places) < header.width
    if has_labels and header.units and re.search(r"\b1\b", header.units.text):
        raise ValueError(f"line {header.units.number} could be units, or a row: write 1 as 1.0")


def _table(data: bytes, wanted: Collection[str]) -> Outputs:
    from weatherproof.actors.critics.telemetry.columns import Wanted
    from weatherproof.actors.critics.telemetry.reader import Reader
    from weatherproof.actors.critics.telemetry.rows import Malformed, Rows
    from weatherproof.actors.critics.telemetry.table import Table

    reader = Reader(Wanted(wanted))
    data += "\n".encode(wide_encoding(data) or "utf-8")  # its writer ended well, so it is whole
    batches: list[Rows] = []
    for item in (*reader.feed(data), *reader.finish()):
        if isinstance(item, Malformed):
            raise ValueError(f"line {item.line}: {item.cause}")
        batches.append(item)
    if not batches:
        raise ValueError("it has no header with rows of numbers under it")
    if isinstance(reader.form, Table):
        _require_every_row(data, reader.form.header)
    outputs = Outputs(is_table=True)
    pieces: dict[str, list[Array]] = {}
    for batch in batches:
        for column, values in zip(batch.columns, batch.values, strict=True):
            if column.name in wanted and [c.name for c in batch.columns].count(column.name) > 1:
                raise ValueError(f"two columns are called `{column.name}`")
            pieces.setdefault(column.name, []).append(values)
            outputs.units[column.name] = column.unit or ""
    outputs.present = list(pieces)
    for name in (name for name in pieces if name in wanted):  # others may have gaps
        outputs.arrays[name] = np.concatenate(pieces[name])
        if len(outputs.arrays[name]) != sum(map(len, batches)):
            raise ValueError(f"some rows have no `{name}`")
    return outputs
