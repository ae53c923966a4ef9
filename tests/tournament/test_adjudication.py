import shlex

import pytest

from go_engine.core.grid import BLACK, WHITE
from go_engine.game.game import Game
from go_engine.sgf import read_first_game
from go_engine.tournament.adjudication import AdjudicationRule, Adjudicator
from gtp.client import GO_ENGINE_COMMAND, GtpPlayer
from tests.tournament.helpers import format_scripted_player

MATCH_OPTIONS = "--size=5", "--komi=0.5", "--games=2", "--adjudicate=0.95"


def format_evaluating_player(black_winrate, *options, dialect="kata"):
    return format_scripted_player(
        10, f"--known-command={dialect}-genmove_analyze", f"--black-winrate={black_winrate}", *options
    )


@pytest.mark.parametrize(
    ("black_winrates", "options", "expected_winner", "expected_move_count"),
    [
        ((0.99, 0.96), [], BLACK, 9),  # A third of the board must be played first.
        ((0.00001, 0.02), ["--adjudicate-moves=6"], WHITE, 12),
    ],
)
def test_agreed_game_is_adjudicated(run_json, tmp_path, black_winrates, options, expected_winner, expected_move_count):
    players = format_evaluating_player(black_winrates[0]), format_evaluating_player(black_winrates[1], dialect="lz")
    fields = run_json("match", *players, *MATCH_OPTIONS, *options, "--out", tmp_path)
    assert (fields["adjudicated"], fields["black_wins"]) == (2, 2 * (expected_winner == BLACK))
    record = read_first_game(tmp_path / "game-0001.sgf")[0]
    assert (record.winner, record.margin, len(record.moves)) == (expected_winner, None, expected_move_count)
    assert "2 by adjudication" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("opponent_arguments", [(0.9,), (0.01,), (0.99, "--refuse=kata-genmove_analyze")])
def test_game_without_agreement_is_played_out(run_json, opponent_arguments):
    fields = run_json(
        "match", format_evaluating_player(0.99), format_evaluating_player(*opponent_arguments), *MATCH_OPTIONS
    )
    assert (fields["adjudicated"], fields["forfeits"], fields["white_wins"]) == (0, [0, 0], 2)


def test_adjudication_needs_two_players_that_report_winrates(run_expecting_error):
    players = format_evaluating_player(0.99), format_scripted_player(1)
    assert "--adjudicate has no effect" in run_expecting_error("match", *players, *MATCH_OPTIONS)


def test_one_doubtful_move_restarts_the_count():
    game, player = Game(3), GtpPlayer([], "both colours")
    adjudicator, winners = Adjudicator(AdjudicationRule(0.9, 2), {BLACK: player, WHITE: player}), []
    for player.winrate in 1, 0, 1, 0.5, 1, 0, 1, 0:
        game.play(0)
        winners.append(adjudicator.find_winner(game))
    assert winners == [None] * 7 + [BLACK]


def test_go_engine_reports_its_own_winrate(position_evaluator):
    player = GtpPlayer(
        [*GO_ENGINE_COMMAND, *shlex.split("gtp --threads 1 --visits 1")], "go-engine", requests_winrates=True
    )
    try:
        for komi, expected_winrate in (-150, 1), (150, 0):
            player.start_game()
            player.choose_move(Game(9, komi))
            assert player.winrate == pytest.approx(expected_winrate, abs=0.05)
    finally:
        player.close()
