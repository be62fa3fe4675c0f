"""The CUDA source bundle, which is the same for a device and for the emulator."""

from collections.abc import Mapping
from pathlib import Path

from weatherproof.kernels.backend import Files
from weatherproof.kernels.cuda.device import print_device
from weatherproof.kernels.cuda.host import print_host, print_main
from weatherproof.kernels.cuda.planning import lower_for_device
from weatherproof.kernels.cuda.text import in_precision
from weatherproof.kernels.lowering.opaque import Served
from weatherproof.kernels.lowering.record import RECORD, render
from weatherproof.schemas.graph import Program
from weatherproof.schemas.targets import Target

MAIN = "main.cu"
_FOR_ROUTINES = ("routine.cuh", "calling.cuh")


def generate(
    kernel: Program,
    monitors: Program | None,
    target: Target,
    calls: Mapping[int, Served] | None = None,
) -> Files:
    """The kernel declares the routines that serve ``calls``; another unit must define them."""
    name = kernel.name
    purpose = f"{'One step' if kernel.stepping else 'The tested instances'} of {name}."
    parts = {"kernel": (kernel, f"{name}_kernel", name, purpose)}
    if monitors is not None:  # no spec's id has a capital
        parts["monitors"] = (monitors, "monitors", "Monitors", f"What the critics watch in {name}.")
    files = {
        path.name: path.read_text()
        for path in sorted(_folder("runtime").glob("*.cuh"))
        if calls or path.name not in _FOR_ROUTINES
    }
    plans, thresholds = {}, {}
    for part, (program, namespace, prefix, purpose) in parts.items():
        served = calls if part == "kernel" else None
        plan, thresholds[part] = lower_for_device(program, target, served)
        plans[part] = plan
        files[f"{part}.cuh"], launches = print_device(plan, target.block, namespace, purpose)
        files[f"{part}.cu"] = print_host(launches, prefix, f"{part}.cuh")
        files[f"{part}_launches.json"] = launches.model_dump_json(indent=1)
    for file in ("kernel.cuh", "kernel.cu"):
        files[file] = in_precision(files[file], target.precision)
    units = [(f"{part}.cu", *named[1:3]) for part, named in parts.items()]
    files[MAIN] = print_main(units, target.precision, explains=bool(calls))
    options = {"store_above": thresholds, "block": target.block.model_dump()}
    files[RECORD] = render(plans, options, tiled=False)
    return {file: text.encode() for file, text in files.items()}


def compiled_files(source: Files) -> dict[str, bytes]:
    return {name: content for name, content in source.items() if name.endswith((".cu", ".cuh"))}


def emulator_files() -> dict[str, bytes]:
    names = ("cuda_runtime.h", "threads.h", "emulator.cpp")
    return {f"emulator/{name}": (_folder("emulator") / name).read_bytes() for name in names}


def _folder(name: str) -> Path:
    return Path(__file__).with_name(name)
