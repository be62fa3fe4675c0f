"""Bytes, however they are cut and encoded, as blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator

LONGEST_LINE = 1 << 20
_PIECE = 1 << 18
"""Less than the longest line, so that only a block's first line can be too long."""
_NOISE = re.compile("\x1b\\[[0-9;]*[A-Za-z]|[\ufeff\x1a]")
_RANK = re.compile(r" *(\d+):(?: |$)|\[\d+,(\d+)\] ?<std(?:out|err)>: ?|\[(\d+)\] ")


class Lines:
    def __init__(self) -> None:
        self._start: bytes | None = b""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._after_return = False
        self._partial = b""
        self.unended = 0
        """How many bytes have come since a piece that held a line end."""

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """Blocks that end with a line feed, and None in place of a line that is too long."""
        if self._start is not None:
            data = self._start + data
            if len(data) < 2:
                self._start = data
                return
            self._start, self._decoder = None, _wide_decoder(data)
        for start in range(0, len(data), _PIECE):
            piece = self._plain(data[start : start + _PIECE])
            first, last = piece.find(b"\n"), piece.rfind(b"\n") + 1
            self.unended = self.unended + len(piece) if first < 0 else 0
            if first < 0:
                self._partial = (self._partial + piece)[: LONGEST_LINE + 1]
                continue
            if len(self._partial) + first > LONGEST_LINE:
                yield None
                block = piece[first + 1 : last]
            else:
                block = self._partial + piece[:last]
            self._partial = piece[last:]
            if block:
                yield block

    def rest(self) -> bytes:
        """What came after the last line end."""
        return self._partial

    def _plain(self, piece: bytes) -> bytes:
        if self._decoder:
            piece = self._decoder.decode(piece).encode()
        if piece:
            ends_pair = self._after_return and piece.startswith(b"\n")
            self._after_return = piece.endswith(b"\r")
            piece = piece[ends_pair:]
        return piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in piece else piece


def _wide_decoder(start: bytes) -> codecs.IncrementalDecoder | None:
    if start.startswith(codecs.BOM_UTF16_LE) or (start[0] and not start[1]):
        return codecs.getincrementaldecoder("utf-16-le")("replace")
    if start.startswith(codecs.BOM_UTF16_BE) or (start[1] and not start[0]):
        return codecs.getincrementaldecoder("utf-16-be")("replace")
    return None


def to_text(line: bytes) -> str:
    """Without byte-order marks or a terminal's colours."""
    try:
        text = line.decode()
    except UnicodeDecodeError:
        text = line.decode("cp1252", "replace")
    return text if text.isprintable() else _NOISE.sub("", text)


def split_rank(text: str) -> tuple[int | None, str]:
    """Take off the label that ``srun -l``, Open MPI or MPICH puts before a rank's output."""
    match = _RANK.match(text[:40])
    return (int(match[1] or match[2] or match[3]), text[match.end() :]) if match else (None, text)
