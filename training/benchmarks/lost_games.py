"""Finds the largest win-rate drop in each lost game of a match, using KataGo's b10c128 network without search."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from go_engine.commands.parser import parse_arguments
from go_engine.core.arrays import Array
from go_engine.core.features import LADDERED_STONE, allocate_planes, write_planes
from go_engine.core.grid import BLACK, WHITE, get_colour_sign, list_points
from go_engine.core.ladders import allocate_ladder_stack
from go_engine.game.game import Game
from go_engine.search.position_evaluator import PositionEvaluator, load_bundled_evaluator
from go_engine.settings import Option
from go_engine.sgf import read_first_game
from gtp.client import GtpPlayer
from training.benchmarks.strength import KataGoSettings

MOVE_STRIDE = 2  # The same colour is to move in every sampled position.
WINDOW_LENGTH = 10  # In sampled positions; about the length of a fight.
MIN_GROUP_SIZE = 5
OWNERSHIP_THRESHOLD = 0.3
PHASE_END_MOVES = (60, 160)  # The last moves of the opening and of the middle game.


class LostGamesSettings(KataGoSettings, frozen=True, kw_only=True):
    """Find the largest win-rate drop in each lost game of a match."""

    match_directory: Annotated[Path, Option("the --out directory of a match", "DIR", positional=True)]
    player: Annotated[str, Option("the player's name in the game records", "NAME")] = "shipped"


class PositionSample(NamedTuple):
    """Evaluations for the reviewed player. The arrays are in KataGo's order: row by row from the top left."""

    winrate: float
    score_lead: float
    bundled_winrate: float  # From the bundled network's value head; the other evaluations are KataGo's.
    ownership: Array
    stones: Array
    is_laddered: Array


def sample_position(game: Game, colour: int, katago: GtpPlayer, evaluator: PositionEvaluator) -> PositionSample:
    katago.sync_position(game)
    tokens = katago.engine.send_command("kata-raw-nn 0").split()

    def parse_field(name: str, value_count: int = 1) -> Array:
        return np.array(tokens[tokens.index(name) + 1 :][:value_count], float)

    def flip_rows(values: Array) -> Array:
        return values.reshape(game.size, game.size)[::-1].ravel()

    planes = allocate_planes(1, game.size)[0]
    write_planes(game.board, 0, allocate_ladder_stack(), planes)
    white_sign = -get_colour_sign(colour)
    value = evaluator.evaluate_position(game).value * (1 if colour == game.to_move else -1)
    return PositionSample(
        winrate=parse_field("whiteWin" if colour == WHITE else "whiteLoss")[0],
        score_lead=white_sign * parse_field("whiteLead")[0],
        bundled_winrate=(1 + value) / 2,
        ownership=white_sign * parse_field("whiteOwnership", game.size**2),
        stones=flip_rows(game.board.colour[list_points(game.size)]),
        is_laddered=flip_rows(planes[..., LADDERED_STONE]) > 0,
    )


def classify_drop(window: list[PositionSample]) -> str:
    """Classify a drop by the stones, of either colour, whose points the player owns before `window` but not after."""
    is_lost = (window[0].ownership > OWNERSHIP_THRESHOLD) & (window[-1].ownership < -OWNERSHIP_THRESHOLD)
    is_lost &= window[0].stones > 0
    if is_lost.sum() < MIN_GROUP_SIZE:
        return "no group changed status"
    laddered_count = max((sample.is_laddered & is_lost).sum() for sample in window[: len(window) // 2])
    return "ladder or atari" if 2 * laddered_count > is_lost.sum() else "life and death"


def describe_game(samples: list[PositionSample]) -> str:
    winrates, score_leads, bundled_winrates = np.array([sample[:3] for sample in samples]).T
    start = int(np.argmax(winrates[:-WINDOW_LENGTH] - winrates[WINDOW_LENGTH:]))
    end, last_index = start + WINDOW_LENGTH, len(samples) - 1
    phase_bounds = [0, *(min(move // MOVE_STRIDE, last_index) for move in PHASE_END_MOVES), last_index]
    score_changes = ", ".join(f"{points:+.0f}" for points in np.diff(score_leads[phase_bounds]))
    return (
        f"score change by phase {score_changes}; largest drop at moves {MOVE_STRIDE * start} to {MOVE_STRIDE * end}: "
        f"{classify_drop(samples[start : end + 1])}, KataGo {winrates[start]:.0%} to {winrates[end]:.0%}, "
        f"bundled network {bundled_winrates[start]:.0%} to {bundled_winrates[end]:.0%}"
    )


def main() -> None:
    settings = parse_arguments(LostGamesSettings)
    evaluator = load_bundled_evaluator()
    with closing(GtpPlayer(settings.build_command("b10c128", "maxVisits=1"), "KataGo")) as katago:
        for path in sorted(settings.match_directory.glob("*.sgf")):
            record, _ = read_first_game(path)
            colour = {record.properties["PB"]: BLACK, record.properties["PW"]: WHITE}[settings.player]
            if record.winner in (colour, None):
                continue
            katago.start_game()
            game = Game.from_record(record)
            positions = map(game.copy_at_move, range(0, len(game.moves), MOVE_STRIDE))
            samples = [sample_position(position, colour, katago, evaluator) for position in positions]
            print(f"{path.name}, {record.properties['RE']}: {describe_game(samples)}", flush=True)


if __name__ == "__main__":
    main()
