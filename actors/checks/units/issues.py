"""What a check finds in the parts of a SimSpec, and where."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from pydantic import JsonValue

from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.physics_units import parse_physics_unit
from weatherproof.schemas.simspec_files import Document
from weatherproof.schemas.units import Unit

Severity = Literal["error", "warning"]
Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Issue:
    path: str
    """Such as ``primitives[0].code:3``, with the line counted within the code."""
    severity: Severity
    message: str
    hint: str | None
    location: Location | None

    def record(self) -> JsonValue:
        return {
            "path": self.path,
            "line": self.location.line if self.location else None,
            "severity": self.severity,
            "message": self.message,
            "hint": self.hint,
        }


@dataclass
class Issues:
    document: Document
    found: list[Issue] = field(default_factory=list)

    def add(
        self, keys: Keys, severity: Severity, message: str, hint: str | None, line: int = 0
    ) -> None:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]
        where = self.document.locate(*keys)
        if line:
            path, where = f"{path}:{line}", where and self._line_of_code(keys, where, line)
        self.found.append(Issue(path, severity, message, hint, where))

    def refuse(self, keys: Keys, error: WeatherproofError, line: int = 0) -> None:
        """Text that does not parse is unchecked, which is not to say that its units are wrong."""
        problem = error.problem
        if problem.reason in ("formula_invalid", "syntax_error"):
            self.add(keys, "warning", f"not checked: {problem.message}", problem.hint, line)
        else:
            self.add(keys, "error", problem.message, problem.hint, line)

    def unit(self, keys: Keys, text: str | None) -> Unit | None:
        try:
            return parse_physics_unit(text) if text else None
        except WeatherproofError as error:
            self.refuse(keys, error)
            return None

    def _line_of_code(self, keys: Keys, start: Location, line: int) -> Location:
        """Only in a YAML block does each line of code have a line of the file."""
        lines = self.document.spec.primitives[int(keys[1])].code.split("\n")
        first = next((n for n, text in enumerate(lines) if text.strip()), 0)
        text = lines[min(line, len(lines)) - 1].strip()
        is_block = (start.text or "").strip() == lines[first].strip()
        row = (start.line or 1) + (line - 1 - first if is_block else 0)
        return Location(path=start.path, line=row, text=text)


@lru_cache(maxsize=1024)
def known_unit(text: str | None, *, gaussian: bool = False) -> Unit | None:
    """None also for a unit that does not parse, which is reported where it is declared."""
    try:
        return parse_physics_unit(text, gaussian=gaussian) if text else None
    except WeatherproofError:
        return None
