import time

from go_engine.core.grid import BLACK, PASS, pack_move
from go_engine.game.game import Game
from go_engine.game.record import MAX_MOVES, GameRecord
from go_engine.sgf import build_sgf_game, read_games
from tests.helpers import play_random_game


def test_longest_game_is_written_read_and_undone_within_five_seconds():
    record = GameRecord(9, 7.5, moves=[pack_move(BLACK, PASS)] * MAX_MOVES)
    start_time = time.process_time()
    game = Game.from_record(read_games(build_sgf_game(record).serialise())[0])
    for _ in record.moves:
        game.undo()
    assert not game.moves
    assert time.process_time() - start_time < 5


def test_undo_and_copy_at_move_restore_earlier_positions():
    complete_game = play_random_game(9, 1, 200)
    record, game = complete_game.to_record(), complete_game.copy()
    for move_count in reversed(range(200)):
        game.undo()
        assert game.board == Game.from_record(record, move_count=move_count).board
    expected_stones = Game.from_record(record, move_count=130).get_current_stones()
    assert complete_game.copy_at_move(130).get_current_stones() == expected_stones
