"""What a decision blocks and cancels."""

from hypothesis import given, settings
from hypothesis import strategies as st

from weatherproof.conductor.phases.board import Board

CLOSURE = {"flux": [], "stepper": [], "profile": ["flux", "stepper"], "problem": ["profile"]}


def stopped(stops):
    return {stop.node: (stop.status, stop.cause) for stop in stops}


def test_a_failure_blocks_above_and_cancels_what_only_they_needed():
    board = Board(CLOSURE, {"problem"}, keep_going=False)
    assert stopped(board.decide("flux", "fail")) == {
        "profile": ("blocked", "flux"),
        "problem": ("blocked", "flux"),
        "stepper": ("cancelled", "flux"),
    }


def test_an_error_blocks_but_cancels_nothing():
    board = Board(CLOSURE, {"problem"}, keep_going=False)
    assert set(stopped(board.decide("flux", "error"))) == {"profile", "problem"}


def test_a_warning_blocks_nothing():
    assert Board(CLOSURE, {"problem"}, keep_going=False).decide("flux", "warn") == []


def test_what_is_wanted_for_itself_or_kept_going_is_not_cancelled():
    for wanted, keep_going in (({"problem", "stepper"}, False), ({"problem"}, True)):
        board = Board(CLOSURE, wanted, keep_going=keep_going)
        board.decide("flux", "fail")
        assert board.undecided() == ["stepper"]


def test_a_known_pass_does_not_survive_a_failure_beneath_it():
    board = Board(CLOSURE, {"problem"}, keep_going=False)
    taken, stops = board.open(lambda node: "fail" if node == "flux" else "pass")
    assert taken == ["flux", "stepper"] and set(stopped(stops)) == {"profile", "problem"}


@st.composite
def graphs(draw):
    count = draw(st.integers(1, 9))
    graph = {n: sorted(draw(st.sets(st.integers(0, n - 1)))) if n else [] for n in range(count)}
    tops = set(graph).difference(*graph.values())
    return (
        graph,
        tops | draw(st.sets(st.sampled_from(list(graph)))),
        draw(st.sets(st.integers(0, 8))),
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(graphs(), st.booleans(), st.randoms())
def test_the_order_of_finishing_never_changes_whether_a_wanted_node_passes(drawn, keep_going, rng):
    graph, wanted, bad = drawn
    board = Board(graph, wanted, keep_going=keep_going)
    while undecided := board.undecided():
        node = rng.choice([n for n in undecided if all(d in board.statuses for d in graph[n])])
        assert all(board.statuses[dependency] == "pass" for dependency in graph[node])
        board.decide(node, "fail" if node in bad else "pass")

    def sound(node):
        return node not in bad and all(map(sound, graph[node]))

    assert {n for n in wanted if board.statuses[n] == "pass"} == set(filter(sound, wanted))
    assert "cancelled" not in {board.statuses[node] for node in (graph if keep_going else wanted)}
