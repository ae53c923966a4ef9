"""Fuzz targets, shared by the fuzzer and the tests. Any input must succeed or give a one-line UserError."""

import contextlib
import io
import re
import subprocess
import tarfile
import zipfile
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any, NamedTuple
from unicodedata import category
from unittest import mock

from data.corpus import read_sgf_files
from data.prepare import prepare_dataset
from go_engine.core.grid import BLACK, PASS, WHITE, list_points, unpack_move
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.rules import CHINESE
from go_engine.review.analysis import MISTAKE_POINTS, Alternative, GameReviewer, ReviewedMove
from go_engine.review.annotation import annotate_game
from go_engine.review.report import render_report
from go_engine.review.sources import SourceGame
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import load_bundled_evaluator
from go_engine.search.settings import SearchLimits, SearchSettings
from go_engine.search.warmup import warm_up_kernels
from go_engine.sgf import build_sgf_game, read_first_game, read_games
from go_engine.tournament.config import FischerClock
from go_engine.tournament.config_file import read_tournament_file
from go_engine.tournament.players import Attachment
from go_engine.tournament.referee import play_game
from gtp.client import GtpPlayer, GtpProcess, GtpReferee
from gtp.parameters import Parameters
from gtp.protocol import Connection, parse_command
from gtp.server import Server
from gtp.session import EngineSession

CASES_DIRECTORY = Path(__file__).parents[1] / "cases"
LIMITS = SearchLimits(visits=3)
PARAMETERS = Parameters.from_options(LIMITS, thread_count=1)
SEARCHED_MOVE_COUNT = 3  # Later moves of a record get synthetic review results, for speed.
SGF_SAMPLE = b"(;SZ[5]KM[0.5]AB[bb][dd];W[cc];B[bc];W[])"
GTP_SAMPLES = [
    b"1 boardsize 4\nkomi 6.5\nplay b B2\n2 genmove w # note\nundo\nshowboard\nfinal_score\nfinal_status_list dead\n",
    b"boardsize 7\nfixed_handicap 3\nkgs-rules japanese\nreg_genmove w\nclear_board\nplace_free_handicap 5\n",
    b"boardsize 3\nset_free_handicap A1 B2 C3\nkata-set-rules tromp-taylor\nplay w pass\nkgs-genmove_cleanup b\n",
    b"boardsize 2\nplay b a1\nplay w b2\nplay b a2\nplay w b1\nplay b a1\ngenmove w\ngenmove b\nlist_stones b\n",
    b"boardsize 5\ntime_settings 1 2 3\ntime_left b 1 2\ngenmove b\nkgs-time_settings byoyomi 0 1 3\ngenmove w\n",
    b"boardsize 3\nkata-time_settings fischer-capped 1 1 2 -1\nlz-genmove_analyze w 5 allow w a1,pass 2\nname\n",
    b"boardsize 5\nkata-analyze b 10 ownership true rootInfo true minmoves 2 maxmoves 9 avoid w a1,b2 3\nquit\n",
    b"set_position b a1 w b2\nkata-set-rule tax ALL\nkata-get-rules\nprintsgf\nprintsgf out.sgf\nkata-raw-nn w all\n",
    b"kata-set-param analysisPVLen 2\nkata-genmove_analyze focus a1:2,b2 0.5 pvVisits true movesOwnership true\nstop\n",
    b"loadsgf game.sgf 2\nkata-genmove_analyze avoid b pass 1\nlz-analyze\n# interrupt\nknown_command undo\n",
]
_SETUP_REPLIES = b"= kgs-rules\ntime_left\ntime_settings\nkgs-genmove_cleanup\n\n" + b"=\n\n" * 6
REPLY_SAMPLES = [
    b"\0banner\n" + _SETUP_REPLIES + b"= B2\n\n=\n\n=\n\n= pass\n\n=\n\n= B2 a1\n\n=\n\n= resign\n\n",
    b"\0" + _SETUP_REPLIES + b"= PASS\r\n\r\n=\n\n? cannot score\n\n=\n\n= a1\n\n? illegal move\n\n",
    b"\1=\n\n" + b"=\n\n" * 5 + b"= W+7.5 (estimate)\n\n",
]
TOURNAMENT_SAMPLE = b"""title = "Cup"\nsize = 9\nhandicap = 2\nkomi = 0.5\nrules = "aga"\ngames = 4
visits = 5\nclock = "9+1"
sprt = [0, 5]\nanchor = "b"\nanchor_elo = 1e3\nreferee = "gnugo --mode gtp"\nout = "cup"\npairing = "gauntlet"
[players.a]\nnetwork = "shipped"\nlevel = 8\nponder = true\nseed = 12\n[players.b]\ncommand = ["pachi", "-t", "=9"]\n"""
_TOKEN_PATTERN = re.compile(rb"[\w.-]+|.", re.DOTALL)
_EDGE_CASE_TOKENS = [
    *b"0 1 2 19 20 -1 0.5 1e9 nan inf 2147483648 -- true [] {} pass resign T19 Z25 tt ss zz aa:ss ( ) ; ] \\".split(),
    *(b"", b"9" * 400, b"\0", b"\r", b"\x1b[2J", b"\xe9", "²".encode(), "黑".encode(), b"<b>", b"\\u0000"),
]


@cache
def _get_engine() -> Engine:
    evaluator = load_bundled_evaluator()
    warm_up_kernels(evaluator)
    return Engine(evaluator, SearchSettings(tree_megabytes=1), LIMITS, seed=1)


def _make_completed_future[T](value: T) -> "Future[T]":
    future: Future[T] = Future()
    future.set_result(value)
    return future


def _assert_printable_line(message: object) -> None:
    assert str(message).strip() and not {*map(category, str(message))} & {"Cc", "Zl", "Zp"}, repr(message)


def check_gtp_input(data: bytes, directory: Path) -> None:
    """Check that each command gets one well-formed reply. Path separators are removed to confine `loadsgf`."""
    (directory / "game.sgf").write_bytes(SGF_SAMPLE)
    data, output = data.translate(None, b"/\\"), io.BytesIO()
    connection = Connection(io.BytesIO(data), output)
    session = EngineSession(
        connection, _make_completed_future(_get_engine()), CHINESE, PARAMETERS, ponder=False, strict=len(data) % 2 == 0
    )
    session.start_game(5)
    with contextlib.chdir(directory):
        Server(connection, _make_completed_future(session), "go-engine", "0").serve()
    *replies, remainder = output.getvalue().split(b"\n\n")
    commands = list(filter(None, map(parse_command, io.BytesIO(data))))
    assert not remainder and (len(replies) == len(commands) or commands[len(replies) - 1].name == "quit")
    for command, reply in zip(commands, replies, strict=False):
        assert re.match(rb"[=?]%s(\s|$)" % command.id.encode(), reply), reply


def check_sgf_input(data: bytes, directory: Path) -> None:
    """Run `prepare` and `review`. Written SGF must hold the same game, and the report must escape its text."""
    path = directory / "game.sgf"
    path.write_bytes(data)
    for skipped in prepare_dataset(read_sgf_files([path]), 1, lambda _: None)[1].skipped:
        _assert_printable_line(skipped.cause)
    try:
        record, tree = read_first_game(path)
        game = Game.from_record(record)
    except UserError as error:
        return _assert_printable_line(error)
    assert read_games(data)[0] == record
    assert _replay_sgf(build_sgf_game(record).serialise()) == game.get_current_stones()
    if not game.moves:
        return None
    searched_source = SourceGame(path, record, tree, game.copy_at_move(SEARCHED_MOVE_COUNT), [])
    review = GameReviewer(searched_source, _get_engine().search, SearchLimits(1)).run()
    variation = list_points(game.size)[0], PASS
    alternatives = (Alternative(variation, 0, 0.5, 0),)
    moves = review.moves + [
        ReviewedMove(number, *unpack_move(move), 0.5, 0, MISTAKE_POINTS, variation, variation, alternatives)
        for number, move in enumerate(game.moves[len(review.moves) :], len(review.moves) + 1)
    ]
    assert _replay_sgf(annotate_game(tree, game.size, moves, moves[-1:]).serialise()) == game.get_current_stones()
    page = render_report([replace(review, moves=moves, notes=[data.decode(errors="replace")])], 1)
    record.properties.clear()
    assert page.count("<") == render_report([replace(review, moves=moves)], 1).count("<")


def _replay_sgf(contents: bytes) -> list[int]:
    (record,) = read_games(contents)
    assert not isinstance(record, UserError), record
    return Game.from_record(record).get_current_stones()


def check_archive_input(data: bytes, directory: Path) -> None:
    path = directory / ("games.zip" if data.startswith(b"PK") else "games.tar")
    path.write_bytes(data)
    for _, contents in read_sgf_files([path]):
        assert isinstance(contents, bytes | UserError)


def check_engine_replies(data: bytes, directory: Path) -> None:
    """Play a game with a mock engine. The first byte selects Black or the referee, and the rest is its output."""
    stdin, stdout, stderr = (io.TextIOWrapper(io.BytesIO(text), "utf-8", "replace") for text in (b"", data[1:], b""))
    process = SimpleNamespace(
        stdin=stdin, stdout=stdout, stderr=stderr, returncode=0, wait=mock.Mock(), kill=mock.Mock()
    )
    passing_player: Any = SimpleNamespace(
        name="passer", start_game=lambda: None, choose_move=lambda *_: PASS, get_dead_stones=lambda _: frozenset()
    )
    with (
        mock.patch.object(subprocess, "Popen", return_value=process),
        mock.patch.object(GtpProcess, "record_descendants"),
    ):
        try:
            if data[:1] == b"\1":
                referee = GtpReferee(GtpPlayer(["fuzz"], "fuzz"))
                record = play_game({BLACK: passing_player, WHITE: passing_player}, Game(3), referee)
            else:
                player = GtpPlayer(["fuzz"], "fuzz", clock=FischerClock(60))
                record = play_game({BLACK: player, WHITE: passing_player}, Game(3))
        except UserError as error:
            return _assert_printable_line(error)
    assert _replay_sgf(build_sgf_game(record).serialise()) == Game.from_record(record).get_current_stones()


def check_tournament_input(data: bytes, directory: Path) -> None:
    """Parse a tournament file without running it or opening the files that it names."""
    (directory / "cup.toml").write_bytes(data)
    with mock.patch("go_engine.tournament.players._load_attachment", return_value=Attachment("network", Path(), b"")):
        try:
            tournament = read_tournament_file(directory / "cup.toml")
        except UserError as error:
            return _assert_printable_line(error)
    assert tournament.schedule.max_pair_count > 0


def _build_archive_samples() -> list[bytes]:
    samples = [io.BytesIO() for _ in range(4)]
    for sample, method in zip(samples, [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA], strict=False):
        with zipfile.ZipFile(sample, "w") as zip_file:
            zip_file.writestr(zipfile.ZipInfo("é.sgf"), SGF_SAMPLE, method)
    for sample in samples[2:]:
        with tarfile.open(fileobj=sample, mode="w" if sample is samples[2] else "w:xz") as tar:
            member = tarfile.TarInfo("é.sgf")
            member.size = len(SGF_SAMPLE)
            tar.addfile(member, io.BytesIO(SGF_SAMPLE))
    return [sample.getvalue()[:3072] for sample in samples]  # The rest of a tar file is padding.


class FuzzTarget(NamedTuple):
    run: Callable[[bytes, Path], None]  # Takes the input and a temporary directory.
    samples: list[bytes]

    def mutate_input(self, data: bytes, random: Random) -> bytes:
        """Mutate tokens and splice in other samples, which reaches more code than mutating bytes."""
        tokens, splice_tokens = _TOKEN_PATTERN.findall(data), _TOKEN_PATTERN.findall(random.choice(self.samples))
        for _ in range(random.randint(1, 3)):
            index, start = random.randint(0, len(tokens)), random.randint(0, len(splice_tokens))
            match random.randrange(4):
                case 0:
                    tokens[index : index + 1] = [random.choice(_EDGE_CASE_TOKENS)]
                case 1:
                    tokens[index : index + 1] = splice_tokens[start : start + 1]
                case 2:
                    tokens[index:index] = splice_tokens[start : start + random.randint(1, 40)]
                case 3:
                    del tokens[index : index + random.randint(1, 8)]
        return b"".join(tokens)


TARGETS = {
    "gtp": FuzzTarget(check_gtp_input, GTP_SAMPLES),
    "sgf": FuzzTarget(
        check_sgf_input, [SGF_SAMPLE, *(path.read_bytes() for path in sorted(CASES_DIRECTORY.glob("*/*.sgf")))]
    ),
    "archive": FuzzTarget(check_archive_input, _build_archive_samples()),
    "replies": FuzzTarget(check_engine_replies, REPLY_SAMPLES),
    "tournament": FuzzTarget(
        check_tournament_input,
        [TOURNAMENT_SAMPLE, (CASES_DIRECTORY.parent / "released/1/tournament/cup.toml").read_bytes()],
    ),
}
