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
        listed = "".join(f"\n    - {{component_id: {names[at]}}}" for at in beneath) or " []"
        files = {
            "controlled_spec.md": SPEC.format(name=name, number=number, terms=terms),
            "tests.md": TESTS.format(name=name, own=number + 1, whole=sum(called) + len(called)),
            "deps.yaml": f"spec_id: {name}\nspec_kind: component\n"
            f"dependencies:\n  components:{listed}\n",
        }
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            Path(folder, name, file).write_text(text)
    return {name: [names[at] for at in its] for name, its in zip(names, edges, strict=True)}
