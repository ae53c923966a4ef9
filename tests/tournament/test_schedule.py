from collections import Counter
from itertools import islice

import pytest

from go_engine.tournament.schedule import GAUNTLET, AdaptiveSchedule, Schedule, number_games
from go_engine.tournament.standings import GameResult, Standings


def create_standings(player_count):
    return Standings([str(index) for index in range(player_count)])


def add_result(standings, key, number=1, black_wins=True):
    standings.add_result(GameResult(number, *key, "B+R" if black_wins else "W+R", "", [], 0, (1, 1), (0, 0)))


def list_games(schedule, stored_numbers=None):
    standings = create_standings(schedule.player_count + 1)
    for key, number in (stored_numbers or {}).items():
        add_result(standings, key, number)
    return list(number_games(schedule.iterate_missing_keys(standings), stored_numbers or {}))


def play_schedule(schedule, standings, strengths, batch_size=1):
    """Play `batch_size` games at a time, as parallel workers do. The stronger player wins, or Black between equals."""
    missing_keys, played_keys = schedule.iterate_missing_keys(standings), []
    while keys := list(islice(missing_keys, batch_size)):
        for key in keys:
            assert key not in standings.results
            add_result(standings, key, black_wins=strengths[key[1]] >= strengths[key[2]])
        played_keys += keys
    return played_keys


def test_every_pairing_plays_both_colours_equally():
    colour_counts = Counter((game.black_index, game.white_index) for game in list_games(Schedule(4, 6)))
    assert (len(colour_counts), set(colour_counts.values())) == (12, {3})
    gauntlet_games = list_games(Schedule(3, 2, GAUNTLET))
    assert {frozenset(game[2:]) for game in gauntlet_games} == {frozenset({0, 1}), frozenset({0, 2})}


def test_raising_the_game_count_keeps_game_numbers():
    assert set(list_games(Schedule(4, 3))) < set(list_games(Schedule(4, 6)))
    assert [game.number for game in list_games(Schedule(3, 3))] == [1, 2, 3, 4, 5, 6, 7, 9, 11]


@pytest.mark.parametrize("stored_numbers", [{1}, {2}, {3, 4, 8, 11}, {12}])
def test_missing_games_keep_their_numbers(stored_numbers):
    games = list_games(Schedule(3, 4))
    numbers_by_key = {game[1:]: game.number for game in games if game.number in stored_numbers}
    assert list_games(Schedule(3, 4), numbers_by_key) == [game for game in games if game.number not in stored_numbers]


def test_new_games_skip_the_numbers_of_unscheduled_players():
    numbers_by_key = {(0, 0, 2): 1, (0, 2, 0): 2, (1, 2, 0): 4}
    assert [game.number for game in list_games(Schedule(2, 4), numbers_by_key)] == [5, 6, 7, 8]


def test_reordered_players_complete_their_pair_without_reusing_a_number():
    assert list_games(Schedule(2, 1), {(0, 1, 0): 1}) == []
    assert list_games(Schedule(2, 2), {(0, 1, 0): 1}) == [(2, 0, 0, 1)]


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("games_per_player", [1, 2, 9])
def test_adaptive_schedule_rates_every_player_on_distinct_openings(games_per_player, batch_size):
    schedule, standings = AdaptiveSchedule(6, games_per_player), create_standings(6)
    keys = play_schedule(schedule, standings, range(6), batch_size)
    assert standings.fit_ratings().is_rated.all()
    assert min(totals.game_count for totals in standings.totals) >= games_per_player
    assert len(keys) <= 2 * schedule.max_pair_count
    assert set(Counter((key[0], player) for key in keys for player in key[1:]).values()) == {2}
    assert play_schedule(schedule, standings, range(6)) == []


def test_added_player_gets_its_budget_against_its_neighbours():
    strengths, standings = [*range(19), 13], create_standings(20)
    play_schedule(AdaptiveSchedule(19, 40), standings, strengths)
    keys = play_schedule(AdaptiveSchedule(20, 40), standings, strengths)
    assert len(keys) == standings.totals[19].game_count == 40
    assert sum(standings.head_to_head[19][opponent].game_count for opponent in (12, 13, 14)) >= 30


def test_adaptive_schedule_completes_an_interrupted_pair_first():
    standings = create_standings(4)
    add_result(standings, (5, 2, 1))
    add_result(standings, (0, 3, 0))  # Player 3 is withdrawn.
    keys = play_schedule(AdaptiveSchedule(3, 4), standings, range(4))
    assert keys[0] == (5, 1, 2)
    assert all(3 not in key[1:] for key in keys)
