"""Converts standings to JSON fields, table rows and summary lines, which all output formats share."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from go_engine.tournament.ratings import (
    PairResult,
    compute_effective_score,
    compute_elo,
    compute_elo_interval,
    compute_score_interval,
    compute_total_score,
)
from go_engine.tournament.sprt import H0, H1, Sprt
from go_engine.tournament.standings import Standings
from go_engine.tournament.versions import PlayerRow

TABLE_HEADINGS = "Player", "Elo", "95% interval", "Games", "Score", "W-L-D", "Forfeits", "Seconds/move"


def summarise_standings(standings: Standings) -> dict[str, Any]:
    """Return the JSON fields that `match`, `tournament` and `standings` share."""
    model, indices = standings.fit_ratings(), range(len(standings.names))
    return {
        "players": standings.names,
        "games": len(standings.results),
        "distinct_games": standings.count_distinct_games(),
        "anchor": standings.names[model.anchor],
        "ratings": rank_players(standings),
        "cross_table": [[cell.points if cell.game_count else None for cell in row] for row in standings.head_to_head],
        "sprt": _summarise_sprt(standings.sprt) if standings.sprt else None,
        "superiority": [[model.compute_superiority(index, opponent) for opponent in indices] for index in indices],
        **count_outcomes(standings),
    }


def count_outcomes(standings: Standings) -> dict[str, int]:
    black_win_count = sum(totals.black_win_count for totals in standings.totals)
    return {
        "black_wins": black_win_count,
        "white_wins": sum(totals.win_count for totals in standings.totals) - black_win_count,
        "draws": sum(totals.draw_count for totals in standings.totals) // 2,
        "adjudicated": standings.termination_counts["adjudication"],
    }


def summarise_versions(players: Sequence[PlayerRow]) -> list[dict[str, Any]]:
    return [{"status": player.status, **msgspec.to_builtins(player.version)} for player in players]


def summarise_match(pair_counts: Mapping[PairResult, int]) -> dict[str, Any]:
    """Return the JSON fields for the score and the Elo lead of the first of two players."""
    points, game_count = compute_total_score(pair_counts)
    effective_score = compute_effective_score(pair_counts)
    return {
        "score": points / game_count,
        "score_interval": list(compute_score_interval(*effective_score)),
        "elo": compute_elo(points, game_count),
        "elo_interval": list(compute_elo_interval(*effective_score)),
    }


def rank_players(standings: Standings) -> list[dict[str, Any]]:
    """Return the JSON fields of each player, in descending order of Elo, with unrated players last."""
    ratings = map(standings.fit_ratings().get_rating, range(len(standings.names)))
    ranking: list[dict[str, Any]] = [
        {
            "player": index,
            "name": standings.names[index],
            "elo": rating.elo if rating else None,
            "elo_interval": [rating.low, rating.high] if rating else None,
            "games": totals.game_count,
            "wins": totals.win_count,
            "losses": totals.loss_count,
            "draws": totals.draw_count,
            "forfeits": totals.forfeit_count,
            "score": totals.points / totals.game_count if totals.game_count else None,
            "moves": totals.move_count,
            "seconds": totals.move_seconds,
            "black_games": totals.black_game_count,
            "black_wins": totals.black_win_count,
            "white_games": totals.game_count - totals.black_game_count,
            "white_wins": totals.win_count - totals.black_win_count,
        }
        for index, (rating, totals) in enumerate(zip(ratings, standings.totals, strict=True))
    ]
    return sorted(ranking, key=lambda player: (player["elo"] is None, -(player["elo"] or 0)))


def format_table_rows(standings: Standings) -> list[list[str]]:
    anchor_index = standings.find_effective_anchor()
    return [_format_row(player, player["player"] == anchor_index) for player in rank_players(standings)]


def format_summary_lines(standings: Standings) -> list[str]:
    counts = count_outcomes(standings)
    lines = [f"{len(standings.results)} games, {standings.count_distinct_games()} distinct, {counts['draws']} drawn"]
    if counts["adjudicated"]:
        lines[0] += f", {counts['adjudicated']} adjudicated"
    is_rated = standings.fit_ratings().is_rated
    if any(totals.game_count and not is_rated[index] for index, totals in enumerate(standings.totals)):
        lines.append("A player has no rating if no chain of games connects it to the anchor")
    if sprt := standings.sprt:
        elo0, elo1 = sprt.parameters.elo0, sprt.parameters.elo1
        decision = {
            H1: f"H1 accepted: the first player's lead is above {elo0:g} Elo",
            H0: f"H0 accepted: the first player's lead is below {elo1:g} Elo",
            None: "undecided",
        }[sprt.accepted]
        lower_bound, upper_bound = sprt.parameters.bounds
        lines.append(
            f"SPRT of {elo0:g} against {elo1:g} Elo: LLR {sprt.log_likelihood_ratio:.2f} "
            f"({lower_bound:.2f} to {upper_bound:.2f}) after {sum(sprt.pair_counts)} pairs; {decision}"
        )
    return lines


def _format_row(player: dict[str, Any], is_anchor: bool) -> list[str]:
    is_rated = player["elo"] is not None
    return [
        player["name"],
        f"{round(player['elo']):+}" if is_rated else "",
        "anchor" if is_anchor else "{:+} to {:+}".format(*map(round, player["elo_interval"])) if is_rated else "",
        str(player["games"]),
        f"{player['score']:.1%}" if player["games"] else "",
        "{wins}-{losses}-{draws}".format_map(player),
        str(player["forfeits"]),
        f"{player['seconds'] / player['moves']:.3f}" if player["moves"] else "",
    ]


def _summarise_sprt(sprt: Sprt) -> dict[str, Any]:
    return {
        **msgspec.to_builtins(sprt.parameters),
        "bounds": sprt.parameters.bounds,
        "llr": sprt.log_likelihood_ratio,
        "pairs": sprt.pair_counts,
        "accepted": sprt.accepted,
    }
