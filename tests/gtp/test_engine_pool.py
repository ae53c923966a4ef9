from contextlib import closing

from go_engine.game.game import Game
from go_engine.game.rules import CHINESE
from go_engine.tournament.players import create_command_player
from go_engine.tournament.pool import PoolConfig
from gtp.engine_pool import EnginePool
from tests.scripted_engine import build_scripted_command


def test_least_recently_used_idle_engine_is_stopped():
    players = tuple(create_command_player(str(index), build_scripted_command(1)) for index in range(9))
    with closing(EnginePool(PoolConfig(players, None, CHINESE, None, 10))) as pool:
        with pool.acquire_player(0) as first_player:
            pass
        for index in range(1, 9):
            assert first_player.engine.is_running
            pool.check_engine(index, Game(5).to_record())
        assert not first_player.engine.is_running
