import json

import pytest

from go_engine.core.grid import unpack_move
from go_engine.errors import UserError
from go_engine.game.coordinates import format_points
from go_engine.game.game import Game
from go_engine.sgf import read_first_game
from go_engine.tournament.opening_files import read_openings
from tests.helpers import parse_vertex
from tests.scripted_engine import build_scripted_command
from tests.tournament.helpers import read_game_lines, write_tournament


def write_files(directory, contents_by_name):
    for name, contents in contents_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(contents)


def format_moves(moves):
    return format_points(unpack_move(move)[1] for move in moves)


def test_each_opening_is_played_before_any_is_repeated(run_json, tmp_path):
    files = {"a.sgf": "(;SZ[5];B[cc])(;SZ[5]KM[9];B[cb];W[cd])", "nested/B.SGF": "(;SZ[5];B[bb](;W[dd])(;W[cc]))"}
    write_files(tmp_path / "book", files | {"mirrored.sgf": "(;SZ[5];B[cd];W[cb])", "notes.txt": "no SGF"})
    commands = {"a": build_scripted_command(1), "b": build_scripted_command(2)}
    for game_count in 2, 8:
        run_json("tournament", write_tournament(tmp_path, commands, f'games = {game_count}\nopenings = "book"'))
    games = sorted(map(json.loads, read_game_lines(tmp_path / "cup")), key=lambda game: game["number"])
    openings = [format_moves(game["opening"]) for game in games]
    assert openings[::2] == openings[1::2]
    assert set(openings[:6]) == {"C3", "C4 C2", "B4 D2"} >= set(openings[6:])
    record = read_first_game(tmp_path / "cup/game-0003.sgf")[0]
    assert (record.komi, record.moves[: len(games[2]["opening"])]) == (0, games[2]["opening"])


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        ("(;SZ[9];B[cc])", "its board size is 9, not 5"),
        ("(;SZ[5]AB[aa];W[cc])", "its setup stones differ"),
        ("(;SZ[5];B[cc];W[cc])", "move 2, White C3: the point is occupied"),
        ("(;SZ[5];B[cc];W[];B[bb])", "it contains a pass"),
        ("(;SZ[5];W[cc])", "move 1 is played out of turn"),
        ("not SGF", ""),
    ],
)
def test_unusable_file_is_skipped_and_named(tmp_path, capsys, contents, expected_message):
    write_files(tmp_path, {"bad.sgf": contents})
    with pytest.raises(UserError, match=f"no usable opening: .*bad.sgf: {expected_message}"):
        read_openings(tmp_path, Game(5), None)
    write_files(tmp_path, {"good.sgf": "(;SZ[5];B[cc])"})
    assert list(map(format_moves, read_openings(tmp_path, Game(5), None))) == ["C3"]
    assert f"bad.sgf: {expected_message}" in capsys.readouterr().err


@pytest.mark.parametrize("contents", ["(;SZ[5]RE[W+R];B[cc];W[bb];B[dd])", "(;SZ[5];B[cc];W[bb];B[];W[])"])
def test_finished_game_needs_a_move_count(tmp_path, contents):
    write_files(tmp_path, {"game.sgf": contents})
    with pytest.raises(UserError, match="a finished game; set --opening-moves"):
        read_openings(tmp_path, Game(5), None)
    assert list(map(format_moves, read_openings(tmp_path, Game(5), 2))) == ["C3 B4"]


def test_handicap_opening_follows_the_handicap_stones(tmp_path):
    game = Game(9)
    game.place_handicap([parse_vertex("C3"), parse_vertex("G7")])
    write_files(tmp_path, {"a.sgf": "(;SZ[9]HA[2]AB[gc][cg];W[ee])", "b.sgf": "(;SZ[9];B[ee])"})
    assert list(map(format_moves, read_openings(tmp_path, game, None))) == ["E5"]


def test_missing_or_empty_directory_is_refused(run_expecting_error, tmp_path):
    for path, expected_message in (tmp_path / "absent", "no such directory"), (tmp_path, "contains no SGF file"):
        assert expected_message in run_expecting_error("match", "first", "second", "--openings", path)
