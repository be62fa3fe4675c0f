"""One peer's side of speed.py, which starts it with the Python where that peer is installed.

Each line of input is a JSON list: a method of `Kernels`, then its arguments. Each gets one line.
"""

import importlib
import importlib.metadata
import json
import os
import sys
import time

import numpy as np


class Kernels:
    """The variants of one workload, compiled once and kept."""

    def __init__(self, peer):
        self.peer, self.start, self.built = peer, [], {}

    def version(self):
        return importlib.metadata.version(self.peer)

    def build(self, work, start_file, threads, dt, only):
        """Compile and warm the variants named, or all, and give their names."""
        with np.load(start_file) as stored:
            self.start = list(stored.values())
        shape, self.built = self.start[0].shape, {}
        if work in ("swe", "heat"):
            module = importlib.import_module(f"peer_kernels.with_{self.peer}")
            variants, before, after = module.VARIANTS[work], (work, shape[0]), ()
        else:
            module = importlib.import_module(f"peer_kernels.{work}_{self.peer}")
            variants, before, after = module.VARIANTS, (shape,), (dt,) * (work == "channel")
        if unknown := set(only) - set(variants):
            sys.exit(f"{self.peer} has no variant {', '.join(unknown)}, only {', '.join(variants)}")
        for variant in only or variants:
            self.built[variant] = module.build(*before, threads, variant, *after)
            self.seconds(variant, 2)
        return list(self.built)

    def seconds(self, variant, steps):
        load, run, _ = self.built[variant]
        load(self.start)
        began = time.perf_counter()
        run(steps)
        return time.perf_counter() - began

    def save(self, variant, path):
        np.savez(path, *self.built[variant][2]())

    def forget(self):
        self.start, self.built = [], {}


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints is no reply
    kernels = Kernels(sys.argv[1])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(kernels, method)(*arguments)), file=replies, flush=True)
