"""How much work is begun for one site at once: enough to fill its slots, whatever the closure."""

import asyncio


class Pace:
    def __init__(self) -> None:
        self._slots = 1
        self.producing = asyncio.Semaphore(4)
        """Nodes being generated or built. Were all let in, no case would run before the last."""
        self.validating = asyncio.Semaphore(8)
        """Nodes whose own cases have yet to end."""
        self.cases = asyncio.Semaphore(3)
        """Cases that are prepared and waiting, and so the memory that they hold."""

    def widen(self, slots: int) -> None:
        for _ in range(2 * (slots - self._slots)):
            for one in (self.producing, self.validating, self.cases):
                one.release()
        self._slots = max(self._slots, slots)
