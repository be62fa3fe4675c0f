"""A sound NetCDF file is read, however small; one that is cut short or ill packed is refused."""

import itertools

import netCDF4
import numpy as np
import pytest

import weatherproof
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.netcdf_files import open_bytes, values_of

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def write(path, form, kinds=("f8",), length=None, history="", **attributes):
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.history = history
        file.createDimension("time", length)
        for name, kind in zip(("mass", "other"), kinds, strict=False):
            variable = file.createVariable(name, kind, ("time",))
            variable[:] = np.full(3, 7)
            variable.setncatts(attributes)
    return path


@pytest.mark.parametrize("form", CLASSIC)
def test_a_classic_file_is_read_whole_or_not_at_all(tmp_path, form):
    layouts = [("f8",), ("i2",), ("i1", "f4")], [None, 3], ["", "x" * 1001, "x" * 100_001]
    for layout in itertools.product(*layouts):
        data = write(tmp_path / "a.nc", form, *layout).read_bytes()
        with open_bytes(data) as file:
            assert values_of(file["mass"]).tolist() == [7, 7, 7], layout
        # The library may leave spare bytes after the last value.
        last = data.rindex(np.array(7, ">" + layout[0][-1]).tobytes())
        for kept in (last + 1, min(last, 60), 10):
            with pytest.raises(ValueError, match=r"promises|cut short"):
                open_bytes(data[:kept])


def test_telemetry_that_was_cut_short_is_not_judged_as_zeros(tmp_path):
    path = write(tmp_path / "a.nc", CLASSIC[0])
    assert weatherproof.check_conservation(path)["status"] == "pass"
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(WeatherproofError, match="its header promises"):
        weatherproof.check_conservation(path)


def test_values_that_cannot_be_unpacked_are_not_taken_as_they_stand(tmp_path):
    path = write(tmp_path / "a.nc", "NETCDF4", scale_factor="half")
    with pytest.raises(WeatherproofError, match="`scale_factor` of `mass` is not one number"):
        weatherproof.check_conservation(path)
