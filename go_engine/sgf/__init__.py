"""Reading and writing game records in the Smart Game Format (SGF)."""

from go_engine.sgf.reader import get_record_rules, read_first_game, read_games
from go_engine.sgf.writer import build_sgf_game, write_sgf

__all__ = ["build_sgf_game", "get_record_rules", "read_first_game", "read_games", "write_sgf"]
