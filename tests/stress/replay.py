"""Replays every game of a collection in the engine and in sgfmill, and compares the final positions."""

import argparse
from pathlib import Path

from sgfmill import sgf, sgf_moves

from data.corpus import read_sgf_files
from go_engine.core.grid import BLACK, WHITE, get_row_column
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.sgf import read_games


def matches_sgfmill(contents: bytes) -> bool:
    reference_board, moves = sgf_moves.get_setup_and_moves(sgf.Sgf_game.from_bytes(contents))
    for colour, move in moves:
        if move is not None:
            reference_board.play(*move, colour)
    record = read_games(contents)[0]
    if not isinstance(record, GameRecord):
        return False
    game = Game.from_record(record)
    stones = {
        (letter, get_row_column(point))
        for letter, colour in (("b", BLACK), ("w", WHITE))
        for point in game.get_points(colour)
    }
    return stones == set(reference_board.list_occupied_points())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="an SGF file, a directory or an archive")
    files = read_sgf_files([parser.parse_args().source])
    results = [isinstance(contents, bytes) and matches_sgfmill(contents) for _, contents in files]
    print(f"{sum(results)} of {len(results)} games end with the same stones")


if __name__ == "__main__":
    main()
