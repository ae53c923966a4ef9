"""The order in which the JSON analysis server searches its pending positions."""

from collections import Counter

import pytest

from go_engine.errors import UserError
from gtp.json_analysis import scheduler as scheduler_module
from gtp.json_analysis.analyser import Analyser
from gtp.json_analysis.query import parse_query
from gtp.json_analysis.scheduler import EXCLUSIVE_SECONDS, MAX_CONCURRENT_POSITIONS, SLICE_SECONDS, Scheduler
from gtp.parameters import Parameters


@pytest.fixture
def scheduler(make_engine):
    return Scheduler(Analyser(make_engine(tree_megabytes=1)))


def add_query(scheduler, query_id, priority=0):
    document = {"id": query_id, "priority": priority, "boardXSize": 5, "boardYSize": 5, "rules": "aga", "moves": []}
    scheduler.add_query(parse_query(document, Parameters()))


def run_slices(scheduler, count):
    """Return the id of the query that gets each of `count` time slices."""
    query_ids = []
    for _ in range(count):
        position = scheduler.select_position()
        if not position.analyser:
            scheduler.assign_analyser(position)
        scheduler.record_search_time(position, SLICE_SECONDS)
        query_ids.append(position.query.id)
    return query_ids


def test_positions_are_ranked_by_priority_and_then_by_arrival(scheduler):
    for query_id, priority in zip("abcde", [0, 5, -1, 5, 0], strict=True):
        add_query(scheduler, query_id, priority)
    query_ids = ""
    while scheduler.has_positions():
        position = scheduler.select_position()
        query_ids += position.query.id
        scheduler.remove_position(position)
    assert query_ids == "bdaec"


def test_a_long_search_shares_its_time_with_the_next_ranks(scheduler):
    for query_id in "abcde":
        add_query(scheduler, query_id)
    assert set(run_slices(scheduler, round(EXCLUSIVE_SECONDS / SLICE_SECONDS))) == {"a"}
    slice_counts = Counter(run_slices(scheduler, 160))
    assert slice_counts == pytest.approx({"a": 90, "b": 40, "c": 20, "d": 10}, abs=1)


def test_a_new_priority_takes_the_least_used_tree(scheduler):
    for query_id in "abcd":
        add_query(scheduler, query_id)
    run_slices(scheduler, 40)
    add_query(scheduler, "urgent", 1)
    assert run_slices(scheduler, 1) == ["urgent"]
    started_positions = scheduler.find_positions(lambda position: position.analyser)
    assert [position.query.id for position in started_positions] == ["urgent", "a", "b", "c"]
    assert len({position.analyser for position in started_positions}) == MAX_CONCURRENT_POSITIONS


def test_the_size_of_the_pending_queries_is_limited(scheduler, monkeypatch):
    monkeypatch.setattr(scheduler_module, "MAX_PENDING_SIZE", 150)
    add_query(scheduler, "a")
    with pytest.raises(UserError, match="at most 150"):
        add_query(scheduler, "b")
    scheduler.remove_position(scheduler.select_position())
    add_query(scheduler, "b")
