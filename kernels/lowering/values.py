"""Turn the nodes of a program into terms, and give a store to each value that needs one."""

from collections.abc import Sequence

from weatherproof.kernels.lowering.footprint import offsets
from weatherproof.kernels.lowering.naming import name_of
from weatherproof.kernels.lowering.plan import Flat
from weatherproof.kernels.lowering.terms import HERE, Assignment, Level, Store, Use, Wall, pins
from weatherproof.schemas.graph import (
    SCALAR,
    Constant,
    Edge,
    Extend,
    Map,
    Node,
    Program,
    Reduce,
    Shift,
)


class Values:
    def __init__(self, program: Program, flat: Flat) -> None:
        self.program, self.flat, self.terms = program, flat, flat.terms
        self.inputs = flat.inputs
        self.made: dict[object, Store] = {}
        """By the work that fills each, so that none is made twice."""
        self.zero, self.one = self.terms.constant(0), self.terms.constant(1)

    def is_set(self, value: Use) -> Use:
        return self.terms.apply("gt", value, self.zero)

    def as_number(self, value: Use) -> Use:
        return (
            self.terms.apply("where", value, self.one, self.zero) if value.term.logical else value
        )

    def result(self, name: str, place: str, value: Use) -> Store:
        """A store that nothing else will claim. One that is already being filled will do."""
        store = value.term.store
        free = store and isinstance(store.producer, Assignment) and store not in self.flat.results
        if store and free and (value.offset, store.place) == (HERE, place):
            store.name = name
            return store
        return Store(name, place, Assignment(self.as_number(value), place))

    def stored(self, name: str, place: str, value: Use, walls: tuple[Wall, ...] = ()) -> Store:
        store = value.term.store
        if store and value.offset == HERE and store.place == place and walls in ((), store.walls):
            return store
        key = (value, place, walls)
        return self.made.setdefault(key, Store(name, place, Assignment(value, place), walls))

    def reduced(self, name: str, operator: str, value: Use, over: str) -> Store:
        if over == SCALAR:
            return self.stored(name, SCALAR, value)
        key = (operator, value, over)
        return self.made.setdefault(key, Store(name, SCALAR, Assignment(value, over, operator)))

    def field(self, node: Node, args: Sequence[Use]) -> Use:
        terms = self.terms
        match node:
            case Constant():
                value = terms.constant(node.value)
                return self.is_set(value) if node.logical else value
            case Map():
                return args[0] if node.operator == "copy" else terms.apply(node.operator, *args)
            case Shift():
                return args[0].moved(offsets(node))
            case Extend():
                return terms.load(self.extended(node, args))
            case Reduce():
                return terms.load(
                    self.reduced(
                        node.name or f"{node.operator}_{name_of(args[0])}",
                        node.operator,
                        args[0],
                        node.over,
                    )
                )
            case Edge():
                source = self.stored(args[0].term.name or "levels", node.over, args[0])
                level = Store(node.name or "edge", node.place, Level(source, node.axis, node.high))
                return terms.load(self.made.setdefault((source, node.axis, node.high), level))
        raise ValueError(f"a kernel cannot hold a {node.op} node")

    def extended(self, node: Extend, args: Sequence[Use]) -> Store:
        def plain(value: Use) -> Use:
            constant = value.term.operator == "constant"
            return value if constant else self.terms.load(self.stored("wall", SCALAR, value))

        walls = tuple(
            Wall(
                side.axis,
                side.high,
                side.rule,
                None if side.value is None else plain(args[side.value]),
            )
            for side in node.sides
        )
        store = args[0].term.store
        if store in self.inputs and store and (args[0].offset, store.place) == (HERE, node.place):
            # An input's own halo is free to take the first rules that are asked of it. Only the
            # state may have a wall face set in place, since nothing sees the state unextended.
            state = self.program.stepping and store in self.flat.arguments
            ready = all(
                w.value is None or w.value.term.store in (None, *self.inputs) for w in walls
            )
            if not store.walls and ready and (state or not pins(node.place, walls)):
                store.walls = walls
        return self.stored(node.name or self.stage_name(args[0]), node.place, args[0], walls)

    def stage_name(self, stage: Use) -> str:
        """One that the author did not name is called after the field that it starts from."""
        first = stage.term
        while first.args:
            first = first.args[0].term
        if first.store is None or first.store not in self.flat.arguments:
            return stage.term.name or "stage"
        return stage.term.name or f"stage_{first.store.name}"
