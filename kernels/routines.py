"""Plain routines: what stands in for a function of a spec, where its calls are not inlined.

A routine is given whole arrays in SI units, with x fastest. Points count from 1 in Fortran and from
0 in CUDA, and a face has the number of the cell on its high side. An input has the halo that the
function's own definition reads, already filled. An output has none, and starts as NaN. A truth is
1 or 0. The status is 0; or the number, from 1, of the one of its guards that failed; or any other,
for a failure of its own.

One routine serves every call that does the same arithmetic. Along an axis where the function treats
each point alone, an array is only a list of points, into which a caller folds its own such axes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from weatherproof.kernels.lowering.footprint import Footprint, Footprints
from weatherproof.kernels.lowering.opaque import Argument, Served, Signature, statuses
from weatherproof.kernels.lowering.terms import NO_RIM, Rim, axes_of, widest
from weatherproof.kernels.printing import Namer
from weatherproof.schemas.errors import WeatherproofError, near_miss
from weatherproof.schemas.graph import Call, Function, Input, Loop, Program, Sweep

__all__ = ["Argument", "Routines", "Signature", "generated", "routines"]


class _Names(Namer):
    """Fortran reserves no word, so these are the routine's own names, and those of C++."""

    RESERVED = """
        status message dp sp int auto bool break case catch char class const continue default size
        delete do double else enum explicit export extern false float for friend goto if inline long
        namespace new operator private public register return short signed static struct switch
        template this throw true try typedef union unsigned using virtual void volatile while real
    """


@dataclass(frozen=True)
class Routines:
    """The calls of one program that routines serve. Give ``calls`` to ``lower``."""

    calls: Mapping[int, Served] = field(default_factory=dict)
    """By the position of the instance among the program's functions."""

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return tuple(dict.fromkeys(served.signature for served in self.calls.values()))

    def guards(self, program: Program) -> tuple[str, ...]:
        """What each status of the kernel means: the program's guards, then each routine's own."""
        return statuses(program, self.calls)


def routines(
    program: Program,
    spec_id: str,
    functions: Collection[str] | None = None,
    tested: Sequence[Signature] = (),
) -> Routines:
    """The outermost calls of a spec's functions, or of those named; and any that has no body.

    Of a problem, with none named, that is its whole step. ``tested`` are the signatures from the
    spec's own kernel. A call that none of them can serve gets one that is named after the program.
    """
    last = len(program.functions) - 1
    own = {f.name for f in program.functions[:last] if _offers(f, spec_id)}
    stepped = bool(program.stepping) and program.name == spec_id
    for name in functions or ():
        if program.name == spec_id and name not in (known := own | ({"step"} if stepped else own)):
            message = f"the kernel of {spec_id} calls no function `{name}` of its own"
            raise WeatherproofError("not_replaceable", message, hint=near_miss(name, sorted(known)))
    whole = stepped and (functions is None or "step" in functions) and "step" not in own
    chosen = ({"step"} if stepped else own) if functions is None else own & set(functions)

    footprints, known_signatures = Footprints(program), list(tested)
    names, calls = _Names(), {}
    for signature in tested:
        names.of(signature, signature.name)
    for number in [last] if whole else _outermost(program, spec_id, chosen):
        function = program.functions[number]
        mine = _describe(program, number, footprints)
        served = next(filter(None, (_fit(mine, known) for known in known_signatures)), None)
        if served is None:
            strange = program.name != function.spec_id
            if strange and function.given:
                raise WeatherproofError(
                    "not_replaceable",
                    f"{program.name} gives `{function.name}` of {function.spec_id} a function, as "
                    f"`{function.given[0]}`, and a routine cannot call back into a kernel",
                    hint=f"leave `{function.name}` out of your source, to have it generated; or "
                    f"write all that calls it, as `weatherproof interface {program.name}` shows",
                )
            wish = "_".join(filter(None, (function.name, function.direction)))
            suffix = f"_in_{program.name}" * (strange and any(s.name == wish for s in tested))
            mine = _named(mine, names.of(number, wish + suffix))
            known_signatures.append(mine)
            served = _fit(mine, mine)
        assert served is not None
        calls[number] = served
    return Routines(calls)


def generated(program: Program, spec_id: str, supplied: Collection[str]) -> list[str]:
    """The outermost of a spec's functions that a program calls, and that no routine stands for."""
    if program.stepping and program.name == spec_id and "step" in supplied:
        return []
    own = {one.name for one in program.functions[:-1] if _offers(one, spec_id)}
    called = (program.functions[number] for number in _outermost(program, spec_id, own))
    return sorted({one.name for one in called if one.spec_id == spec_id}.difference(supplied))


def _offers(function: Function, spec_id: str) -> bool:
    return function.spec_id == spec_id and function.name != "lambda" and not function.in_tests


def _outermost(program: Program, spec_id: str, chosen: Collection[str]) -> Iterator[int]:
    seen = set[int]()

    def within(caller: Function) -> Iterator[int]:
        for node in caller.nodes:
            if isinstance(node, Call | Sweep | Loop) and node.function not in seen:
                seen.add(node.function)
                callee = program.functions[node.function]
                named = _offers(callee, spec_id) and callee.name in chosen
                if isinstance(node, Call) and (named or callee.reads):
                    yield node.function
                else:
                    yield from within(callee)

    return within(program.functions[-1])


def _inputs(program: Program, function: Function, halos: Mapping[int, Rim]) -> list[Argument]:
    """A vector's members are numbered; but a problem's own function may know them by name."""
    nodes = [node for node in function.nodes if isinstance(node, Input)]
    inputs = []
    for node in (node for node in nodes if node.argument or node.position in halos):
        name = node.argument or node.name or "given"
        members = [other for other in nodes if node.argument and other.argument == node.argument]
        if len(members) > 1:
            called = {other.name for other in members} - {None, node.argument}
            own = program.stepping and function.spec_id == program.name
            known = own and len(called) == len(members) and node.name
            name = known or f"{name}_{members.index(node) + 1}"
        halo = halos.get(node.position, NO_RIM)
        inputs.append(Argument(name, node.place, node.unit, node.logical, node.position, halo))
    return inputs


def _outputs(program: Program, function: Function, inputs: Sequence[Argument]) -> list[Argument]:
    ends = [function.nodes[result] for result in function.results]
    given = {one.position: one.name for one in inputs}
    names = [given.get(end.position) if isinstance(end, Input) else end.name for end in ends]
    state = [port.name for port in program.results]
    if function is program.functions[-1]:
        names = [*state, *["dt_taken"] * (program.stepping == "adaptive")]
    elif (function.spec_id, function.name, len(ends)) == (program.name, "step", len(state)):
        names = [*state]
    outputs = []
    for at, (end, name) in enumerate(zip(ends, names, strict=True)):
        stem = name if name and names.count(name) == 1 else None
        stem = stem or "result" + f"_{at + 1}" * (len(ends) > 1)
        stem += "_new" * (stem.lower() in map(str.lower, given.values()))
        outputs.append(Argument(stem, end.place, end.unit, end.logical, at))
    return outputs


def _describe(program: Program, number: int, footprints: Footprints) -> Signature:
    function = program.functions[number]
    inputs = _inputs(program, function, footprints.halos(number))
    outputs = _outputs(program, function, inputs)
    footprint = footprints.of[number]
    return Signature(
        spec_id=function.spec_id,
        name=function.name,
        function=function.name,
        topology=program.topology,
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        guards=footprint.guards,
        axes=_own_axes(footprint, [*inputs, *outputs]),
        spanned=footprint.spanned,
        formula=footprint.formula,
        given=function.given,
    )


def _own_axes(footprint: Footprint, arguments: Sequence[Argument]) -> frozenset[int]:
    mixed = {a for a in range(3) if {"c", "f"} <= {argument.place[a] for argument in arguments}}
    return footprint.shifted | footprint.spanned | mixed


def _named(signature: Signature, name: str) -> Signature:
    names = _Names()
    names.of(name, name)

    def legal(arguments: Sequence[Argument]) -> tuple[Argument, ...]:
        return tuple(replace(one, name=names.of(object(), one.name)) for one in arguments)

    return replace(
        signature, name=name, inputs=legal(signature.inputs), outputs=legal(signature.outputs)
    )


def _fit(mine: Signature, known: Signature) -> Served | None:
    """How a call whose own signature is ``mine`` can use the routine of another, if it can."""

    def essence(one: Signature) -> object:
        ends = [one.topology[axis] for axis in sorted(one.spanned)]
        positions = [argument.position for argument in one.inputs]
        return one.spec_id, one.function, one.formula, one.axes, ends, positions

    if essence(mine) != essence(known) or (folds := _folds(mine, known)) is None:
        return None
    letters = [max(argument.place[a] for argument in mine.arguments) for a in range(3)]
    placed = []
    for ours, theirs in zip(mine.arguments, known.arguments, strict=True):
        place = ["-"] * 3
        for axis in axes_of(theirs.place):
            for folded in folds[axis]:
                place[folded] = theirs.place[axis] if axis in known.axes else letters[folded]
        if any(letter not in ("-", wide) for letter, wide in zip(ours.place, place, strict=True)):
            return None
        if any(a[0] > b[0] for a, b in zip(ours.halo, theirs.halo, strict=True)):
            return None
        # Between walls there is one more face, so the high halo may be a point wider.
        placed.append(replace(theirs, place="".join(place), halo=widest(ours.halo, theirs.halo)))
    inputs, outputs = tuple(placed[: len(mine.inputs)]), tuple(placed[len(mine.inputs) :])
    if [one.place for one in outputs] != [one.place for one in mine.outputs]:
        return None
    return Served(known, inputs, outputs, folds)


def _folds(mine: Signature, known: Signature) -> tuple[tuple[int, ...], ...] | None:
    def free(one: Signature) -> set[int]:
        return {axis for it in one.arguments for axis in axes_of(it.place)} - one.axes

    ours, theirs = free(mine), free(known)
    if ours <= theirs:
        return tuple((axis,) if axis in ours | mine.axes else () for axis in range(3))
    for into in sorted(theirs):
        if all((axis < own) == (into < own) for axis in ours for own in mine.axes):
            kept = {axis: (axis,) for axis in mine.axes} | {into: tuple(sorted(ours))}
            return tuple(kept.get(axis, ()) for axis in range(3))
    return None
