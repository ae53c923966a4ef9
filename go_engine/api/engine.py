"""An engine that analyses, plays and scores the positions of a Game."""

import os
import threading

from go_engine.api.game import Game, convert_colours, convert_to_grid, format_vertices, load_arguments
from go_engine.api.results import Analysis, Candidate, Score
from go_engine.core.grid import PASS
from go_engine.engine_settings import LimitSettings, PlayerSettings
from go_engine.game.coordinates import format_point
from go_engine.search.players import MoveRequest
from go_engine.search.settings import SearchLimits


class Engine:
    """Loads `network`, or the bundled one. `options` are those of `go-engine play`, such as `level` or `seed`.

    An engine keeps its search tree between calls. Calls from several threads run one after another.
    """

    def __init__(
        self, network: str | os.PathLike[str] | None = None, threads: int | None = None, **options: object
    ) -> None:
        path = None if network is None else os.fspath(network)
        settings = load_arguments(PlayerSettings, network=path, threads=threads, **options)
        settings.check_files_exist()
        self._engine = settings.build_engine()
        self._engine.search.enable_ownership()
        self._lock = threading.Lock()

    def analyze(self, game: Game, visits: int | None = None, time: float | None = None) -> Analysis:
        """Search the position for `visits` visits in all, or for `time` seconds. The default is the engine's limit."""
        limits, search, game = self._get_limits(visits, time), self._engine.search, game.copy()
        with self._lock:
            search.set_root(game._state)
            search.run(limits)
            analysis, ownership = search.get_analysis(), search.get_ownership().mean
        policy = analysis.policy.clip(0)
        candidates = [
            Candidate(
                move=format_point(candidate.move),
                visits=candidate.visits,
                prior=candidate.prior,
                winrate=candidate.winrate,
                score_lead=candidate.score,
                variation=format_vertices(candidate.principal_variation),
            )
            for index, candidate in enumerate(analysis.candidates)
            if candidate.visits or index == 0
        ]
        return Analysis(
            game=game,
            visits=analysis.visits,
            winrate=analysis.winrate,
            score_lead=analysis.score,
            candidates=candidates,
            policy=convert_to_grid(policy, game.size),
            pass_probability=float(policy[PASS]),
            ownership=convert_to_grid(ownership, game.size),
        )

    def choose_move(self, game: Game, visits: int | None = None, time: float | None = None) -> str:
        """Return a vertex, "pass" or "resign" for the player to move, without playing it."""
        request = MoveRequest(self._get_limits(visits, time))
        with self._lock:
            return format_point(self._engine.generate_move(game._state, request))

    def score_game(self, game: Game) -> Score:
        """Decide which stones are dead, and count the position under the game's rules."""
        with self._lock:
            score = self._engine.estimate_final_status(game._state).score
        dead_stones = format_vertices(sorted(score.dead_stones))
        return Score(game.copy(), score.margin, dead_stones, convert_colours(score.owners, game.size))

    def _get_limits(self, visits: int | None, time: float | None) -> SearchLimits:
        return load_arguments(LimitSettings, visits=visits, time=time).get_search_limits() or self._engine.limits
