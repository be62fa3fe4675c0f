"""What speed.py found, as a table and a chart."""

import json
import platform
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

BEGIN, END = "<!-- benchmarks/speed.py writes from here -->", "<!-- to here -->"
CHART = "speed.png"
NAMES = {"pystencils": "pystencils", "devito": "Devito", "numba": "Numba"}
COLOURS = {"ours": "#0b5cad", "pystencils": "#e69f00", "devito": "#8c8c8c", "numba": "#56b48c"}


@dataclass(frozen=True)
class Result:
    title: str
    figures: list
    """One for each round."""
    target: float | None
    at_most: bool = False
    rate: float | None = None
    rivals: dict = field(default_factory=dict)
    """Each peer's fastest variant, with its rate."""
    difference: float | None = None

    @property
    def figure(self):
        return median(self.figures)

    @property
    def met(self):
        if self.target is None:
            return True
        return self.figure <= self.target if self.at_most else self.figure >= self.target

    @property
    def fastest(self):
        return max(self.rivals, key=lambda name: self.rivals[name][1])


def _millions(rate):
    return f"{rate / 1e6:,.{0 if rate >= 1e8 else 1}f}"


def table(results):
    rows = [("Work", "Ours", "Fastest peer", "Median", "Range", "Target"), ("---",) * 6]
    for one in results:
        rival = ""
        if one.rivals:
            variant, rate = one.rivals[one.fastest]
            rival = f"{_millions(rate)}, {NAMES[one.fastest]} `{variant}`"
        goal = f"at {'most' if one.at_most else 'least'} {one.target}{': missed' * (not one.met)}"
        rows.append((
            one.title,
            _millions(one.rate) if one.rate else "",
            rival,
            f"{one.figure:.2f}",
            f"{min(one.figures):.2f} to {max(one.figures):.2f}",
            goal if one.target else "",
        ))  # fmt: skip
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def conditions(runner, versions, rounds, results):
    """The hardware and compiler are those recorded with our binary."""
    site = json.loads(runner.with_name("binary_meta.json").read_text())["fingerprint"]
    machine, compiler = site["machine"], site["fortran"]
    tools = [
        f"{compiler['family']} {compiler['version']}",
        f"Python {platform.python_version()}",
        *(f"{NAMES[name]} {version}" for name, version in versions.items()),
    ]
    text = (
        f"Rates are in million cell-steps a second. Rounds: {rounds}. Measured on "
        f"{machine['cores']} cores of {_processor() or machine['cpu']}, with {', '.join(tools)}."
    )
    if gaps := [one.difference for one in results if one.rivals]:
        text += f" The largest difference between answers was {max(gaps):.0e}."
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _processor():
    """A virtual machine's name for it may not give the generation, but the family does."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    about = {key.strip(): value.strip() for key, _, value in lines}
    if "cpu family" not in about:
        return None
    return f"{about['model name']} (family {about['cpu family']}, model {about['model']})"


def draw(results, path):
    from matplotlib.figure import Figure

    races = [one for one in results if one.rivals]
    bars = sum(len(one.rivals) + 2 for one in races)
    figure = Figure(figsize=(9, 1 + 0.17 * bars), layout="constrained")
    axes, y, ticks, keys = figure.subplots(), 0, [], {}
    for one in races:
        ticks.append(y + len(one.rivals) / 2)
        low, high = min(one.figures), max(one.figures)
        keys["Weatherproof"] = axes.barh(y, one.figure, 0.9, color=COLOURS["ours"])
        (spread,) = axes.plot([low, high], [y, y], color="black", linewidth=1)
        if one.target:
            (mark,) = axes.plot(one.target, y, "D", color="white", mec="black", markersize=5)
        place = {"textcoords": "offset points", "xytext": (7, -0.5), "va": "center", "fontsize": 9}
        axes.annotate(f"{one.figure:.2f}", (0, y), color="white", weight="bold", **place)
        if not one.met:
            axes.annotate("missed", (max(high, one.target), y), **place)
        best = one.rivals[one.fastest][1]
        for name, (_, rate) in sorted(one.rivals.items(), key=lambda item: -item[1][1]):
            y += 1
            keys[NAMES[name]] = axes.barh(y, rate / best, 0.9, color=COLOURS[name])
        y += 2
    keys |= {"Range over rounds": spread, "Target": mark}
    axes.axvline(1, color="black", linewidth=0.6, linestyle=":")
    axes.set_yticks(ticks, ["\n".join(one.title.rsplit(", ", 1)) for one in races])
    axes.set(xlim=(0, 1.06 * axes.get_xlim()[1]), ylim=(y - 1, -1))
    axes.set_xlabel("Speed over that of the fastest peer")
    axes.tick_params(left=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)


def publish(results, note, docs):
    page = docs / "performance.md"
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        sys.exit(f"{page} must hold `{BEGIN}` and then `{END}`")
    draw(results, docs / CHART)
    picture = f"![Our speed and each peer's, over that of the fastest peer]({CHART})"
    parts = (before + begin, picture, table(results), note, end + after)
    page.write_text("\n\n".join(parts), encoding="utf-8")
