import numpy as np

from go_engine.core.grid import BLACK, PASS, WHITE
from go_engine.game.game import Game
from go_engine.tournament.referee import play_game
from tests.helpers import parse_diagram, parse_vertex, run_program
from training.classic.players import OptimalPlayer, RandomPlayer, load_player


def test_optimal_player_wins_by_nine_points_under_superko():
    for white in OptimalPlayer(), *(RandomPlayer(np.random.default_rng(seed)) for seed in range(10)):
        assert play_game({BLACK: OptimalPlayer(), WHITE: white}, Game(3, 0)).margin == 9


def test_only_the_reckless_player_fills_its_own_eyes():
    game = parse_diagram(".XX XXX XX.")
    moves = {name: {load_player(name, seed).choose_move(game) for seed in range(30)} for name in ("random", "reckless")}
    assert moves == {"random": {PASS}, "reckless": {PASS, parse_vertex("A3"), parse_vertex("C1")}}


def test_named_players_can_play_a_match(run_json):
    players = "go-engine gtp --player solution", "go-engine gtp --player reckless --seed 1"
    result = run_json("match", *players, "--size", 3, "--komi", 8.5, "--games", 4, "--parallel", 1)
    assert (result["wins"], result["forfeits"]) == ([4, 0], [0, 0])


def test_missing_player_file_gives_one_line_error():
    result = run_program("gtp", "--player", "missing.pt", input="")
    assert (result.returncode, result.stderr) == (1, "go-engine: missing.pt: no such q-network file\n")
