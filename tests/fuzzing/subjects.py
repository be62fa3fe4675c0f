"""Each kind of file: sound samples, how to spoil one, and all that the product does with it.

A subject works in the current folder. None runs a program or reaches a site.
"""

import io
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

import netCDF4
import numpy as np
from PIL import Image

import weatherproof
from tests.fuzzing import mangling
from weatherproof.actors.checks.figure_diff.pictures import FORMATS, read_picture
from weatherproof.actors.critics.auditor import Auditor
from weatherproof.actors.probes import card
from weatherproof.actors.probes.outputs import read_outputs
from weatherproof.actors.probes.plans import load_checks
from weatherproof.actors.probes.terms import UnavailableError
from weatherproof.conductor.judging.evaluating import metrics
from weatherproof.conductor.judging.observation import observe
from weatherproof.conductor.planning.catalog import LIBRARY, Catalog
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.trials.statistics import summarise
from weatherproof.conductor.trials.table import read_results
from weatherproof.conductor.trials.tasks import freeze
from weatherproof.kernels.cases import SetupGuardError, prepare
from weatherproof.kernels.language.compiler import compile_spec
from weatherproof.kernels.protocol import encode_case
from weatherproof.kernels.reading.folder import read_spec
from weatherproof.kernels.reference import harness
from weatherproof.schemas.binding import Binding, read_binding
from weatherproof.schemas.llm import LlmConfig, read_config
from weatherproof.schemas.probes import CheckFile
from weatherproof.schemas.simspec import SimSpec
from weatherproof.schemas.simspec_files import read_simspec
from weatherproof.schemas.sites import Sites, load_sites
from weatherproof.schemas.targets import Target
from weatherproof.schemas.trials import TrialFile
from weatherproof.schemas.yaml_files import load_model

DOCS = Path(__file__).parents[2] / "docs"
SUBJECTS = {}
"""By name, a function that takes a random generator, and spoils and uses one file."""

_ROWS = [(10 * n, 0.5 * n, 2.5 + 1e-5 * n, 0.4) for n in range(30)]
_FORMS = [
    ("step,time,mass [kg],cfl", "{},{},{},{}"),
    ('A title\n"step";"time";"mass";"cfl"\n1;s;kg;1', "{};{};{};{}"),
    ("# step   time   mass_kg   cfl\n-----", "{:6} {:12.4E} {:14.7E} {:6.2f}"),
    ("0: starting", "0: Step {}: time = {} s, total mass = {} kg, cfl = {}\n1: waiting"),
    ("", '{{"step": {}, "time": {}, "sums": {{"mass": {}}}, "cfl": {}}}'),
    ("", "%MON time_tsnumber = {}\n%MON time_secondsf = {}\n%MON mass = {}\n%MON cfl = {}"),
    ("Step, Day, Total Mass, CFL\n[], [days], [kg], [Nondim]", "{}, {}, Mass {}, CFL {}"),
]
_CLAIM = {"id": "m", "quantity": "mass", "value": 2.5, "unit": "kg", "statistic": "mean"}


def subject(function):
    SUBJECTS[function.__name__] = function
    return function


def _written(name, data):
    Path(name).write_bytes(data)
    return Path(name)


@cache
def _shown(pattern):
    """The manual's own examples, by what they hold."""
    pages = (page.read_text() for page in sorted(DOCS.glob("*.md")))
    blocks = (b for page in pages for b in re.findall(r"(?ms)^```yaml[^\n]*\n(.*?)^```", page))
    found = [block.encode() for block in blocks if re.search(pattern, block, re.MULTILINE)]
    assert found, pattern
    return found


@cache
def _schema(model):
    return model.model_json_schema()


def _spoilt_yaml(name, samples, model, rng):
    sample = rng.choice(samples)
    data = sample.read_bytes() if isinstance(sample, Path) else sample
    return _written(name, mangling.tree(data, rng, _schema(model)))


@cache
def _netcdf(form, names=("step", "time", "mass", "cfl"), dimension="time"):
    with netCDF4.Dataset("sample.nc", "w", format=form) as file:
        file.createDimension(dimension, None if dimension == "time" else len(_ROWS))
        for name, values in zip(names, zip(*_ROWS, strict=True), strict=False):
            variable = file.createVariable(name, "f8", (dimension,))
            variable.units, variable[:] = "kg", values
    return Path("sample.nc").read_bytes()


def _spoilt_netcdf(rng, *layout):
    """Damage to the bytes, or a sound file that holds something odd."""
    if rng.random() < 0.5:
        return mangling.binary(_netcdf(rng.choice(["NETCDF3_CLASSIC", "NETCDF4"]), *layout), rng)
    with netCDF4.Dataset(_written("odd.nc", _netcdf("NETCDF4", *layout)), "a") as file:
        variable = rng.choice(list(file.variables.values()))
        if rng.random() < 0.5:
            name, along = variable.name, variable.dimensions
            file.renameVariable(name, "former")
            file.createDimension("y", rng.choice([None, 1, 10**12]))
            pair = file.createCompoundType(np.dtype([("a", "f4"), ("b", "i4")]), "pair")
            kind = rng.choice([str, "S1", "i1", "u8", "f4", pair, file.createVLType("f8", "many")])
            shape = rng.choice([along, along, (), (*along, "y"), ("y",), along * 2])
            variable = file.createVariable(name, kind, shape, chunksizes=[1] * len(shape) or None)
            variable.units = "kg"
        key = rng.choice(["units", "scale_factor", "add_offset", "missing_value", "valid_range"])
        variable.setncattr(key, rng.choice([0, np.nan, 1e308, "", "a", [1.0, 2.0], ["a", "b"]]))
    return Path("odd.nc").read_bytes()


@cache
def _catalog():
    return Catalog([])


@cache
def _rod():
    """The language's own example, with its paper, and with a start state from a file."""
    blocks = re.findall(r"(?ms)^(`{3,})([^\n]*)\n(.*?)^\1$", (DOCS / "language.md").read_text())
    files = {}
    for _, info, text in blocks:
        if "file=rod/" in info:
            files[info.rpartition("/")[2]] = text.encode()
        elif "adds=rod/" in info:
            files["tests.md"] += f"```yaml\n{text}```\n".encode()
    flux = next(text for _, info, text in blocks if "file=diffusive_flux/controlled" in info)
    function = flux[flux.index("def flux") : flux.rindex("```")].encode()
    files["controlled_spec.md"] = files["controlled_spec.md"].replace(b"def t", function + b"def t")
    files["deps.yaml"] = re.sub(rb".*diffusive_flux.*\n", b"", files["deps.yaml"])
    files["tests.md"] = files["tests.md"].replace(b"figures/", b"")
    return files | {"profile.png": _picture("PNG")}


def _compiled(files):
    folder = Path("rod")
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    spec = read_spec(folder)
    closure = resolve(_catalog(), [spec])
    return None if spec.informal else compile_spec(spec, closure).scheme


def _set_up(files):
    if scheme := _compiled(files):
        for case in scheme.cases[:4]:
            with suppress(SetupGuardError):
                prepare(scheme, case)


@subject
def spec(rng):
    name = rng.choice(["controlled_spec.md", "tests.md", "tests.md", "deps.yaml"])
    spoil = mangling.tree if name == "deps.yaml" else mangling.page
    _set_up(_rod() | {name: spoil(_rod()[name], rng)})


@subject
def saved_fields(rng):
    tests = _rod()["tests.md"].replace(b"dt_scale: 2", b"from: start.nc")
    scheme = _rod()["controlled_spec.md"] + b'```python spec\nmass: Cell["kg"] = 1\n```\n'
    saved = _spoilt_netcdf(rng, ("mass",), "x")
    _set_up(_rod() | {"controlled_spec.md": scheme, "tests.md": tests, "start.nc": saved})


@cache
def _evidence():
    scheme = _compiled(_rod())
    prepared = prepare(scheme, scheme.cases[0], capture=4)
    _written("case.bin", encode_case(prepared.inputs))
    for name in ("kernel", "monitors"):
        Path(name).write_text(getattr(scheme, name).program.model_dump_json())
    harness.main("numpy", "kernel", "monitors")
    files = {name: Path(name).read_bytes() for name in ("frames.csv", "states.bin")}
    return prepared, files | {"run.json": b'{"seconds": 0.5, "threads": 1, "bytes_moved": 8}'}


@subject
def evidence(rng):
    prepared, files = _evidence()
    name = rng.choice([*files, "frames.csv"])
    spoil = mangling.binary if name == "states.bin" else mangling.text
    seen = observe(prepared, files | {name: spoil(files[name], rng)})
    if seen.snapshots:
        seen.speed().model_dump_json()
        metrics(prepared.start.scheme, seen)
    return seen.findings


@cache
def _watcher(regime, pattern):
    watch = {"courant": "cfl", "bounds": {"mass": {"min": 0}}, "pattern": pattern}
    physics = {"regime": regime} | ({} if pattern else {"conserved": [{"name": "mass"}]})
    paper = {"numerical_claims": [_CLAIM]}
    return read_simspec({"physics": physics, "watch": watch, "paper": paper})


def _checked(document, path):
    findings = [weatherproof.claim_match(document, path)]
    return [*findings, weatherproof.check_conservation(path, document)]


def _log(form):
    return "\n".join([form[0], *(form[1].format(*row) for row in _ROWS), ""]).encode()


@subject
def telemetry(rng):
    form = rng.choice(_FORMS)
    pattern = r"Step (?P<step>\S+): .* mass = (?P<mass>\S+)" if "Step {}" in form[1] else None
    document = _watcher(
        rng.choice(["linear", "dissipative", "stochastic"]), rng.choice([None, pattern])
    )
    data = mangling.text(_log(form), rng)
    live, cut = Auditor(document, "log", mixed=True), rng.randrange(len(data) + 1)
    for signal in (*live.feed(data[:cut]), *live.feed(data[cut:]), *live.finish()):
        signal.finding.model_dump_json()
    return _checked(document, _written("log", data))


@subject
def netcdf_telemetry(rng):
    path, document = _written("log.nc", _spoilt_netcdf(rng)), _watcher("linear", None)
    Auditor(document, "log.nc").feed_netcdf(path)
    return _checked(document, path)


@subject
def program_output(rng):
    archive = io.BytesIO()
    rng.choice([np.savez, np.savez_compressed])(archive, mass=np.ones(3), cfl=np.ones((2, 2)))
    name, data = rng.choice(
        [
            lambda: ("out.npz", mangling.binary(archive.getvalue(), rng)),
            lambda: ("out.csv", mangling.text(_log(rng.choice(_FORMS[:3])), rng)),
            lambda: ("out.nc", _spoilt_netcdf(rng)),
        ]
    )()
    with suppress(UnavailableError):
        read_outputs(name, data, ["mass", "cfl"]).require(["mass", "cfl"])


@cache
def _picture(form):
    file = io.BytesIO()
    Image.radial_gradient("L").resize((24, 16)).convert("RGB").save(file, form)
    return file.getvalue()


@subject
def image(rng):
    read_picture(_written("figure", mangling.binary(_picture(rng.choice(FORMATS)), rng)))


@subject
def simspec(rng):
    path = _spoilt_yaml("simspec.yaml", [DOCS / "double_slit/simspec.yaml"], SimSpec, rng)
    log = b"step,energy,visibility,fringe_angle,mass\n0,1,0.78,19.5,1\n200,1,0.78,19.5,1\n"
    measured = {"visibility": 0.78, "fringe_angle": 19.5}
    return weatherproof.check_all(path, telemetry=_written("log", log), measured=measured)["checks"]


@subject
def check_file(rng):
    samples = sorted(DOCS.glob("probes/*/checks.yaml"))
    card.render(load_checks(_spoilt_yaml("checks.yaml", samples, CheckFile, rng)))


@subject
def trial_file(rng):
    if not Path("agents").exists():
        shutil.copytree(DOCS / "agents", "agents")
    path = _spoilt_yaml("agents/trial.yaml", [DOCS / "agents/trial.yaml"], TrialFile, rng)
    freeze(rng.choice(load_model(path, TrialFile, reason="trial_invalid").tasks), path.parent)


@subject
def trial_results(rng):
    data = mangling.text((DOCS / "agents/made_up.csv").read_bytes(), rng)
    summarise(read_results(_written("results.csv", data)), "results.csv").model_dump_json()


@subject
def sites(rng):
    load_sites(_spoilt_yaml("sites.yaml", _shown("^sites:"), Sites, rng))


@subject
def target(rng):
    samples = sorted(LIBRARY.parent.glob("targets/*.yaml"))
    load_model(_spoilt_yaml("target.yaml", samples, Target, rng), Target, reason="target_invalid")


@subject
def binding(rng):
    read_binding(_spoilt_yaml("binding.yaml", [DOCS / "own_kessler/binding.yaml"], Binding, rng))


@subject
def llm(rng):
    read_config(_spoilt_yaml("llm.yaml", _shown("^defaults:"), LlmConfig, rng))
