import codecs
from unicodedata import normalize

import pytest

from go_engine.errors import UserError
from go_engine.tournament.config_file import MAX_PLAYERS, read_tournament_file

TWO_PLAYERS = "[players.a]\n[players.b]\n"
NON_ASCII_TOURNAMENT = 'title = "Coupe d\'été"\n[players."Åsa"]\ncommand = "a"\n[players.b]\ncommand = "b"\n'


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("size = ", "Invalid value"),
        ("[players.a]", "two players or more"),
        ("[[players]]\n[[players]]", "[players.NAME]"),
        ("players = {a = 1, b = 2}", "player 'a': it must be a table"),
        (f"gmes = 4\n{TWO_PLAYERS}", "unknown setting 'gmes'; did you mean 'games'?"),
        (f"size = 40\n{TWO_PLAYERS}", "size: must be from"),
        (f"size = '--'\n{TWO_PLAYERS}", "size: invalid value"),
        (f"games = true\n{TWO_PLAYERS}", "games: invalid value"),
        (f"clock = 'fast'\n{TWO_PLAYERS}", "clock: must be seconds"),
        (f"clock = '60+-1'\n{TWO_PLAYERS}", "clock: must be seconds"),
        (f"anchor = 'c'\n{TWO_PLAYERS}", "not one of the players"),
        (f"sprt = [5, 0]\n{TWO_PLAYERS}", "must be below"),
        (f"sprt = [0, 5]\n{TWO_PLAYERS}[players.c]", "exactly two players"),
        (f"{TWO_PLAYERS}level = 11", "player 'b': level: must be from"),
        (f"{TWO_PLAYERS}visits = 1\ntime = 1", "not allowed with"),
        (f"{TWO_PLAYERS}network = 'absent.onnx'", "no such network"),
        (f"{TWO_PLAYERS}command = []", "is empty"),
        (f"{TWO_PLAYERS}command = 3", "must be a string"),
        (f"{TWO_PLAYERS}network = 'absent/*.onnx'", "player 'b': no file matches the pattern 'absent/*.onnx'"),
        (f"sprt = [0, 5]\npairing = 'adaptive'\n{TWO_PLAYERS}", "an SPRT needs a fixed pairing"),
        # The remaining cases have a key that would have no effect.
        (f"{TWO_PLAYERS}command = 'x'\nvisits = 1", "cannot have visits"),
        (f"{TWO_PLAYERS}rules = 'japanese'", "player 'b': --rules has no effect"),
        (f"{TWO_PLAYERS}name = 'c'", "player 'b': --name has no effect"),
        (f"{TWO_PLAYERS}level = 3\nvisits = 2000", "player 'b': --visits has no effect"),
        (f"visits = 1\n{TWO_PLAYERS}ponder = true", "player 'b': --ponder has no effect"),
        (f"alpha = 0.1\n{TWO_PLAYERS}", "--alpha has no effect without --sprt"),
        (f"beta = 0.05\n{TWO_PLAYERS}", "--beta has no effect without --sprt"),
        ("time = 1\n[players.a]\nvisits = 2\n[players.b]\ncommand = 'x'", "--time has no effect"),
        (f"anchor_elo = 1\nanchor-elo = 2\n{TWO_PLAYERS}", "'anchor-elo' is given twice"),
    ],
)
def test_invalid_file_gets_one_error_line(run_expecting_error, tmp_path, text, expected_message):
    path = tmp_path / "cup.toml"
    path.write_text(text)
    error_line = run_expecting_error("tournament", path)
    assert expected_message in error_line
    assert "cup.toml: " in error_line


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (NON_ASCII_TOURNAMENT.encode("utf-16"), "save it as UTF-8"),
        (NON_ASCII_TOURNAMENT.encode("cp1252"), "save it as UTF-8"),
        (b"#" * 2_000_000, "characters"),
        (b"sprt = " + b"[" * 5000, "nested too deeply"),
        (b"".join(b"[players.%d]\n" % number for number in range(MAX_PLAYERS + 1)), "limit of 500 players"),
        (b"games = " + b"9" * 400 + b"\n" + TWO_PLAYERS.encode(), "games: must be"),
    ],
    ids=["utf-16", "cp1252", "length", "depth", "player count", "integer size"],
)
def test_encoding_and_size_limits_are_reported(content, expected_message, tmp_path):
    (tmp_path / "cup.toml").write_bytes(content)
    with pytest.raises(UserError, match=expected_message):
        read_tournament_file(tmp_path / "cup.toml")


def test_byte_order_mark_and_crlf_are_accepted(tmp_path):
    (tmp_path / "cup.toml").write_bytes(codecs.BOM_UTF8 + NON_ASCII_TOURNAMENT.replace("\n", "\r\n").encode())
    config = read_tournament_file(tmp_path / "cup.toml")
    assert (config.title, config.players[0].name) == ("Coupe d'été", "Åsa")


def test_names_lose_only_control_characters(tmp_path):
    name = "Ren\u00e9\u00a0\U0001f469\u200d\U0001f4bb"
    path = tmp_path / "cup.toml"
    players = f'players."a\\u001b[2J".command = "x"\nplayers."{name}".command = "y"'
    path.write_text(f'anchor = "{normalize("NFD", name)}"\n{players}', "utf-8")
    config = read_tournament_file(path)
    assert [player.name for player in config.players] == ["a?[2J", name]
    assert config.anchor_index == 1
