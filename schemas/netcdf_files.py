"""Open a NetCDF file and take its values, where the library alone would misread or refuse it."""

import io
import math
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

CLASSIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
UNREADABLE = (OSError, RuntimeError, ValueError, TypeError, LookupError, AttributeError)
"""All that the NetCDF library raises for a damaged or odd file."""

_WIDTHS = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), 1))
_READ_AHEAD = 1 << 16


def open_bytes(data: bytes) -> Any:
    """The name given is ours, since the library would take some of a user's for addresses."""
    import netCDF4

    if data.startswith(CLASSIC):
        require_whole(io.BytesIO(data))
        data += bytes(_READ_AHEAD)  # the library reads a header in blocks, past a small file's end
    return netCDF4.Dataset("given.nc", memory=data)


def values_of(variable: Any, index: Any = ...) -> Any:
    """Unpacked, and masked where missing. The library would only warn if it could not unpack."""
    for key in {"scale_factor", "add_offset"}.intersection(variable.ncattrs()):
        given = np.asarray(variable.getncattr(key))
        if given.size != 1 or given.dtype.kind not in "fiu":
            raise ValueError(f"the `{key}` of `{variable.name}` is not one number")
    with np.errstate(all="ignore"):  # what is not finite is reported as that
        return variable[index]


def require_whole(file: BinaryIO) -> None:
    """Of a file in a classic format, the library gives zeros for whatever has been cut off."""
    header = _Header(file)
    if (needed := header.extent()) > header.size:
        raise ValueError(f"it has {header.size:,} bytes, and its header promises {needed:,}")


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        version = self._number(4) & 0xFF
        self._count_width, self._offset_width = 8 if version == 5 else 4, 4 if version == 1 else 8

    def extent(self) -> int:
        """Where the last value ends."""
        records = self._count()
        lengths = [self._count() for _ in self._entries()]
        self._pass_attributes()
        ends, slabs = [0], []
        for _ in self._entries():
            dimensions = [self._count() for _ in range(self._count(most=1024))]
            self._pass_attributes()
            width, _, begin = self._width(), self._count(), self._number(self._offset_width)
            if any(number >= len(lengths) for number in dimensions):
                raise self._damaged()
            size = width * math.prod(lengths[number] or 1 for number in dimensions)
            if dimensions and not lengths[dimensions[0]]:
                slabs.append((begin, size))
            else:
                ends.append(begin + size)
        # A record is padded to whole words for each variable, unless it holds only one.
        stride = sum(size + -size % 4 * (len(slabs) > 1) for _, size in slabs)
        if 0 < records < 256**self._count_width - 1:  # the greatest means that none was recorded
            ends += [begin + (records - 1) * stride + size for begin, size in slabs]
        return max(ends)

    def _entries(self) -> Iterator[None]:
        """Stand after the name of each entry of a list."""
        self._number(4)
        for _ in range(self._count(most=self.size // 8)):
            self._pass(self._count())
            yield

    def _pass_attributes(self) -> None:
        for _ in self._entries():
            self._pass(self._width() * self._count())

    def _pass(self, count: int) -> None:
        if count > self.size:
            raise self._damaged()
        self._file.seek(count + -count % 4, os.SEEK_CUR)

    def _width(self) -> int:
        if (kind := self._number(4)) not in _WIDTHS:
            raise self._damaged()
        return _WIDTHS[kind]

    def _count(self, most: float = math.inf) -> int:
        if (count := self._number(self._count_width)) > most:
            raise self._damaged()
        return count

    def _number(self, width: int) -> int:
        if len(data := self._file.read(width)) < width:
            raise self._damaged()
        return int.from_bytes(data, "big")

    @staticmethod
    def _damaged() -> ValueError:
        return ValueError("its header is damaged or cut short")
