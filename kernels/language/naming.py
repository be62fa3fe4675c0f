"""Names for a program's ports, no two alike."""

from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last: dict[str, int] = {}

    def take(self, wish: str) -> str:
        """The wish itself, else the first of ``wish_2``, ``wish_3`` and so on that is free."""
        name = wish
        while name in self._taken:
            self._last[wish] = number = self._last.get(wish, 1) + 1
            name = f"{wish}_{number}"
        self._taken.add(name)
        return name
