"""The `match` command."""

from collections.abc import Sequence
from typing import Annotated, Any

from go_engine.console import print_report, sanitise_text
from go_engine.settings import ForceFlag, JsonFlag, Option, RayAddress
from go_engine.tournament.config import KeepVersionsFlag, TournamentConfig, TournamentSettings
from go_engine.tournament.players import parse_player_argument
from go_engine.tournament.runner import run_tournament
from go_engine.tournament.standings import Standings
from go_engine.tournament.summary import format_summary_lines, summarise_match, summarise_standings
from go_engine.tournament.terminal import format_standings
from gtp.engine_pool import EnginePool


class MatchSettings(TournamentSettings, frozen=True, kw_only=True):
    players: Annotated[
        tuple[str, str], Option("a network file, 'shipped', or a GTP command line in quotes", "PLAYER", positional=True)
    ]
    ray: RayAddress = None
    force: ForceFlag = False
    keep_versions: KeepVersionsFlag = False
    json: JsonFlag = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_directory is None:
            self.reject_options(["force", "keep-versions"], "without --out")


SETTINGS = MatchSettings


def run(settings: MatchSettings) -> None:
    limits, rules = settings.get_shared_limits(), settings.game.rules
    first, second = (parse_player_argument(argument, limits, rules) for argument in settings.players)
    config = TournamentConfig(f"{first.name} against {second.name}", [first, second], settings, anchor_index=1)
    standings = run_tournament(config, EnginePool, settings.ray, settings.force, settings.keep_versions)
    json_fields = _build_json_fields(settings.players, standings)
    print_report(settings.json, json_fields, _format_result(json_fields, standings))


def _build_json_fields(arguments: Sequence[str], standings: Standings) -> dict[str, Any]:
    """The fields that are specific to a match exclude the games of earlier versions and withdrawn players."""
    statistics = standings.head_to_head[0][1], standings.head_to_head[1][0]
    pair_counts = {pair: count for pair, count in standings.pair_counts.items() if (pair.first, pair.second) == (0, 1)}
    return summarise_standings(standings) | {
        "players": [*arguments, *standings.names[2:]],
        "wins": [player.win_count for player in statistics],
        "draws": statistics[0].draw_count,
        "forfeits": [player.forfeit_count for player in statistics],
        **summarise_match(pair_counts),
    }


def _format_result(json_fields: dict[str, Any], standings: Standings) -> str:
    player_rows = zip(json_fields["players"][:2], json_fields["wins"], json_fields["forfeits"], strict=True)
    win_lines = [
        f"{win_count:4} wins  {sanitise_text(name)}" + (f"  ({forfeit_count} forfeited)" if forfeit_count else "")
        for name, win_count, forfeit_count in player_rows
    ]
    score_line = (
        "The first player scored {score:.1%} (95% interval {score_interval[0]:.1%} to {score_interval[1]:.1%}): "
        "{elo:+.0f} Elo ({elo_interval[0]:+.0f} to {elo_interval[1]:+.0f})".format_map(json_fields)
    )
    if len(standings.names) > 2:
        return "\n".join([format_standings(standings), "Between the current versions:", *win_lines, score_line])
    return "\n".join([*win_lines, *format_summary_lines(standings), score_line])
