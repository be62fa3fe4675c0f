"""Write closures of small components, of any size, in three shapes. The root of each is `top`."""

import random
from pathlib import Path

LAYERS = 5
SPEC = """\
---
spec_id: {name}
spec_kind: component
spec_version: 1.0.0
---
# Component {number}

```python spec
def own_{name}(u: Cell["1"]) -> Cell["1"]:
    return u + {number}

def with_{name}(u: Cell["1"]) -> Cell["1"]:
    return {terms}
```
"""
TESTS = """\
```python spec
nx: Int = 8
x = axis(cells=nx, length=1 * "m", boundary=periodic)
u: Cell["1"] = 1
own = apply(own_{name}, u)
whole = apply(with_{name}, u)
sample(u=(-1, 1))
```

```yaml
cases:
  ones: {{}}
tests:
  adds_up:
    cases: ones
    require: [linf(own - {own}) == 0, linf(whole - {whole}) == 0]
```
"""


def wide(count):
    """Each depends on nothing."""
    return [[] for _ in range(count)]


def layered(count):
    """Each depends on three of the layer beneath, which it shares with its neighbours."""
    width, draw = -(-count // LAYERS), random.Random(count)
    layers = [range(start, min(start + width, count)) for start in range(0, count, width)]
    return [
        sorted(draw.sample(layers[at // width - 1], min(3, width))) if at >= width else []
        for at in range(count)
    ]


def chain(count):
    """Each depends on the one before."""
    return [[at - 1] if at else [] for at in range(count)]


SHAPES = {shape.__name__: shape for shape in (wide, layered, chain)}


def write(folder, shape, nodes, *, calls=0):
    """With the target's harness, a run of `top` has that many nodes. Gives the dependencies.

    Each kernel calls up to ``calls`` of its dependencies. With none it is the same in every shape.
    """
    edges = SHAPES[shape](nodes - 2)
    used = {one for beneath in edges for one in beneath}
    edges.append([at for at in range(len(edges)) if at not in used])
    names = [*(f"c{at:05}" for at in range(nodes - 2)), "top"]
    for number, (name, beneath) in enumerate(zip(names, edges, strict=True)):
        called = [number, *beneath[:calls]]
        terms = " + ".join(f"own_{names[at]}(u)" for at in called)
        files = {
            "controlled_spec.md": SPEC.format(name=name, number=number, terms=terms),
            "tests.md": TESTS.format(name=name, own=number + 1, whole=sum(called) + len(called)),
            "deps.yaml": f"spec_id: {name}\nspec_kind: component\n"
            + _listed(names[at] for at in beneath),
        }
        _save(Path(folder, name), files)
    return {name: [names[at] for at in its] for name, its in zip(names, edges, strict=True)}


def write_profiles(folder, count, components):
    """Nodes with no kernel, each of which selects three of the first few components."""
    draw = random.Random(0)
    for name in (f"p{at:05}" for at in range(count)):
        selected = [f"c{at:05}" for at in draw.sample(range(min(components, 8)), 3)]
        head = f"spec_id: {name}\nspec_kind: profile\n"
        files = {
            "controlled_spec.md": f"---\n{head}spec_version: 1.0.0\n---\n# A selection\n",
            "deps.yaml": head + _listed(selected),
        }
        _save(Path(folder, name), files)


def dependents(dependencies, name):
    """Of one spec, which is counted among them."""
    found = {name}
    for other, beneath in dependencies.items():
        if not found.isdisjoint(beneath):
            found.add(other)
    return found


def _listed(components):
    entries = "".join(f"\n    - {{component_id: {name}}}" for name in components)
    return f"dependencies:\n  components:{entries or ' []'}\n"


def _save(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
