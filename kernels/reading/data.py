"""Read the NetCDF files that a spec names, which are part of it and so lie in its folder."""

from collections.abc import Iterable
from pathlib import Path

from weatherproof.kernels.reading.images import read_within
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import Source, Tests

MAX_BYTES = 16 * 2**20
"""Of all of a spec's files together."""

_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF\r\n\x1a\n")


def read_data(
    directory: Path,
    blocks: Iterable[Source],
    tests: Tests,
    fitted: Iterable[tuple[str, Location]] = (),
) -> dict[str, bytes]:
    """Every file that a case is ``from``, and every quoted name that ends in ``.nc``."""
    formal = [*blocks, *tests.blocks, *tests.metrics.values()]
    formal += [value for case in tests.cases for value in case.values.values()]
    formal += [requirement for test in tests.tests for requirement in test.require]
    if tests.paper:
        formal += [one.quantity for one in tests.paper.figures.values()]
        formal += [s for c in tests.paper.claims.values() for s in (c.quantity, c.formula) if s]
    named = [(case.file.code, case.file.location) for case in tests.cases if case.file]
    named += fitted
    for source in (source for source in formal if ".nc" in source.code):
        for quoted in source.quotations():
            if len(quoted.quote) == 1 and quoted.text.endswith(".nc"):  # not a docstring
                where = source.location
                if below := quoted.line - 1:
                    update = {"line": (where.line or 1) + below, "column": None, "text": None}
                    where = where.model_copy(update=update)
                named.append((quoted.text, where))

    data: dict[str, bytes] = {}
    for name, where in named:
        if name in data:
            continue
        smaller = "keep fewer columns or times in it"
        data[name] = read_within(directory, name, where, "data_invalid", MAX_BYTES, smaller)
        if not data[name].startswith(_SIGNATURES):
            raise WeatherproofError("data_invalid", f"`{name}` is not a NetCDF file", where)
        if sum(map(len, data.values())) > MAX_BYTES:
            message = f"with `{name}`, the spec's data go past {MAX_BYTES >> 20} MiB"
            raise WeatherproofError("file_too_large", message, where, smaller)
    return data
