"""What a Fortran file defines, and what it needs. This is a survey: the compiler is the parser."""

import re
from dataclasses import dataclass, field

from weatherproof.kernels.external.preprocessing import split_outside_brackets
from weatherproof.kernels.external.statements import Reader, Statement

_NAME = r"[a-z][\w$]*"
_BRACKETS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_TYPE = (
    rf"(real|double ?precision|integer|logical|character|complex|type(?= ?\()|class(?= ?\())"
    rf" ?(\* ?\d+|\*? ?{_BRACKETS})?"
)
_PREFIX = rf"(?:(?:pure|impure|elemental|recursive|non_recursive|module) |{_TYPE} ?)"
_PROCEDURE = re.compile(
    rf"{_PREFIX}{{0,6}}(?P<sort>subroutine|function) (?P<name>{_NAME}) ?"
    rf"(?:\((?P<dummies>[^()]*)\))? ?(?:(?:result|bind) ?\([^()]*\) ?)*"
)
_MODULE = re.compile(rf"module ({_NAME})")
_SUBMODULE = re.compile(rf"submodule ?\( ?({_NAME}) ?(?:: ?({_NAME}) ?)?\) ?({_NAME})")
_USE = re.compile(rf"use(?: ?, ?(intrinsic|non_intrinsic) ?:: ?| ?:: ?| )({_NAME}) ?(?:,.*)?")
_ACCESS = re.compile(r"(public|private)(?:(?: ?:: ?| )([^=].*))?")
_END = re.compile(
    r"end(?: ?(?:subroutine|function|module|submodule|program|procedure|interface|block ?data)"
    r"(?: [^=].*)?)?"
)
_INTERFACE = re.compile(rf"(?:abstract )?interface(?: ({_NAME})(?: ?\(.*\))?)?")
_DECLARATION = re.compile(rf"(?:{_TYPE}|dimension|optional|intent ?{_BRACKETS})(.*)")
_CALLED = re.compile(rf"\bcall ({_NAME})|(?<![%\w])({_NAME}) ?\(")


@dataclass
class Dummy:
    """An argument, as far as it is declared."""

    type: str | None = None
    kind: str = ""
    """As written, without brackets or `kind=`."""
    bounds: tuple[str, ...] = ()
    intent: str | None = None
    optional: bool = False
    passing: str = ""
    """Those of its attributes that change how it is passed, each after a comma."""


@dataclass
class Procedure:
    name: str
    module: str | None
    at: Statement
    dummies: dict[str, Dummy]
    is_function: bool
    is_elemental: bool
    is_bound_to_c: bool
    is_settled: bool
    """False if the preprocessor has a say in its arguments."""
    has_implicit_rules: bool = False


@dataclass
class Contents:
    """What a module has that another could call."""

    names: set[str] = field(default_factory=set)
    """Its procedures and interfaces, and what a `use` lists."""
    whole: list[tuple[str, set[str]]] = field(default_factory=list)
    """Each module that it uses with no `only`, and the names there that it renames."""
    access: dict[str, str] = field(default_factory=dict)
    """As stated for a name; and with no name, for all the rest."""

    def shows(self, name: str) -> bool:
        return self.access.get(name, self.access.get("")) != "private"


@dataclass
class Unit:
    """One file. A submodule is called `ancestor:name`."""

    name: str
    reader: Reader
    modules: dict[str, Statement] = field(default_factory=dict)
    contents: dict[str, Contents] = field(default_factory=dict)
    uses: list[tuple[str, Statement]] = field(default_factory=list)
    procedures: list[Procedure] = field(default_factory=list)
    generics: dict[str, str] = field(default_factory=dict)
    parameters: dict[str, str] = field(default_factory=dict)
    """The module of each named integer constant."""
    called: set[str] = field(default_factory=set)
    """Every name that may be an external procedure's."""
    commons: set[str] = field(default_factory=set)
    has_program: bool = False
    has_block_data: bool = False


def survey(name: str, reader: Reader) -> Unit:
    walk = _Walk(Unit(name, reader))
    for statement in reader.statements():
        walk.take(statement)
    return walk.unit


class _Walk:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.scopes: list[tuple[str, str | Procedure]] = []
        self.last_opened: Procedure | None = None
        self.contents = Contents()
        """Of the latest module."""
        self.in_a_type = False

    @property
    def _sorts(self) -> list[str]:
        return [sort for sort, _ in self.scopes]

    def take(self, statement: Statement) -> None:
        text, unit = statement.text, self.unit
        if _END.fullmatch(text):
            sort = re.match(r"end ?(module|submodule|program)\b", text)
            del self.scopes[0 if sort else -1 :]
        elif self._opens(statement):
            return
        elif found := _USE.fullmatch(text):
            if found[1] != "intrinsic":
                unit.uses.append((found[2], statement))
                if self._sorts == ["module"]:
                    self._imports(found[2], text[found.end(2) :])
        else:
            if self._sorts == ["module"]:
                self._grants(text)
            if not self.scopes:  # a main program needs no heading
                self.scopes.append(("program", ""))
                unit.has_program = True
            self._declares(text)
            unit.called.update(one or other for one, other in _CALLED.findall(text))
            if text.startswith(("external", "procedure")) or ", external" in text:
                unit.called.update(re.findall(_NAME, text))
            if text.startswith("common"):
                unit.commons.update(re.findall(rf"/ ?({_NAME}) ?/", text))
        self.last_opened = None

    def _imports(self, module: str, listed: str) -> None:
        pairs = re.findall(rf"({_NAME})(?: ?=> ?({_NAME}))?", listed.rpartition(":")[2])
        self.contents.names.update(local for local, _ in pairs)
        if ":" not in listed:
            self.contents.whole.append((module, {original for _, original in pairs}))

    def _grants(self, text: str) -> None:
        """Within a derived type, `private` is said of its components."""
        if re.match(r"(end ?)?type\b(?! ?\()", text):
            self.in_a_type = text.startswith("type")
        elif not self.in_a_type and (found := _ACCESS.fullmatch(text)):
            names = re.findall(_NAME, found[2] or "") or [""]
            self.contents.access |= dict.fromkeys(names, found[1])

    def _opens(self, statement: Statement) -> bool:
        text, unit, scopes = statement.text, self.unit, self.scopes
        within = scopes[-1][0] if scopes else None
        if found := _MODULE.fullmatch(text):
            unit.modules.setdefault(found[1], statement)
            self.contents = unit.contents.setdefault(found[1], Contents())
            scopes[:] = [("module", found[1])]
        elif found := _SUBMODULE.fullmatch(text):
            unit.modules.setdefault(f"{found[1]}:{found[3]}", statement)
            unit.uses.append((f"{found[1]}:{found[2]}" if found[2] else found[1], statement))
            scopes[:] = [("submodule", found[3])]
        elif found := _INTERFACE.fullmatch(text):
            if found[1] and within == "module":
                unit.generics[found[1]] = str(scopes[0][1])
                self.contents.names.add(found[1])
            scopes.append(("interface", text.split()[0]))
        elif text.startswith("module procedure ") and within != "interface":
            scopes.append(("procedure", ""))
        elif not scopes and re.fullmatch(rf"block ?data(?: {_NAME})?", text):
            unit.has_block_data = True
            scopes.append(("block data", ""))
        elif ("subroutine " in text or "function " in text) and (
            found := _PROCEDURE.fullmatch(text)
        ):
            self._procedure(found, statement)
        else:
            return False
        return True

    def _procedure(self, found: re.Match[str], statement: Statement) -> None:
        if self.last_opened is not None and not statement.certain:  # a heading in each arm
            self.last_opened.is_settled = False
            return
        sorts, prefix = self._sorts, statement.text[: found.start("sort")]
        names = re.findall(_NAME, found["dummies"] or "")
        procedure = Procedure(
            name=found["name"],
            module=str(self.scopes[0][1]) if sorts else None,
            at=statement,
            dummies={name: Dummy() for name in names},
            is_function=found["sort"] == "function",
            is_elemental="elemental" in prefix,
            is_bound_to_c=bool(re.search(r"\) ?bind ?\(", statement.text)),
            is_settled=statement.certain
            and not any(map(self.unit.reader.conditions.may_replace, names)),
        )
        is_abstract = sorts == ["module", "interface"] and self.scopes[1][1] == "abstract"
        if sorts in (["module"], ["module", "interface"]) and not is_abstract:
            self.contents.names.add(procedure.name)
        if sorts in ([], ["module"]) or (sorts == ["module", "interface"] and "module" in prefix):
            self.unit.procedures.append(procedure)
        elif sorts[-1] == "interface":
            self.unit.called.add(procedure.name)
        self.scopes.append(("procedure", procedure))
        self.last_opened = procedure

    def _declares(self, text: str) -> None:
        sort, scope = self.scopes[-1]
        if isinstance(scope, Procedure) and re.match(r"implicit (?!none)", text):
            scope.has_implicit_rules = True
        if (found := _DECLARATION.match(text)) is None:
            return
        attributes, _, listed = (found[3] if found[1] else text).rpartition("::")
        if not found[1] and not attributes:
            attributes, listed = text[: found.start(3)], found[3]
        elif not attributes and len(split_outside_brackets(listed, "=")) > 1:
            return  # an assignment, to a name such as `real_part`
        for entity in split_outside_brackets(listed, ","):
            if (named := re.match(rf"({_NAME}) ?({_BRACKETS})?", entity)) is None:
                continue
            if sort == "module" and found[1] == "integer" and "parameter" in attributes:
                self.unit.parameters[named[1]] = str(scope)
            if isinstance(scope, Procedure) and named[1] in scope.dummies:
                _describe(scope.dummies[named[1]], found, attributes, named[2])


def _describe(dummy: Dummy, found: re.Match[str], attributes: str, bounds: str | None) -> None:
    if found[1]:
        is_double = found[1].startswith("double")
        kind = re.sub(
            r"^\*?\((?:kind=|len=)?(.*)\)$|^\*(\d+)$", r"\1\2", (found[2] or "").replace(" ", "")
        )
        dummy.type, dummy.kind = ("real", "8") if is_double else (found[1], kind)
    shared = re.search(rf"dimension ?({_BRACKETS})", attributes)
    if bounds := bounds or (shared[1] if shared else None):
        dummy.bounds = tuple(split_outside_brackets(bounds[1:-1], ","))
    if intent := re.search(r"intent ?\(([a-z ]+)\)", attributes):
        dummy.intent = intent[1].replace(" ", "")
    dummy.passing += "".join(re.findall(r", ?(?:value|allocatable)\b", attributes))
    dummy.optional |= "optional" in attributes
