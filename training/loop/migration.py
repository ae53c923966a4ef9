"""Converts the state in a version 1 checkpoint of `reinforce`, `value` or `selfplay` to that of the loop."""

from pathlib import Path
from typing import Any

from go_engine.network.torch_backend.model import load_network


def migrate_state(state: dict[str, Any], run_directory: Path, has_reference: bool) -> dict[str, Any]:
    """Return `state` in the current format. The weights, the optimisers, the counts and the stored games carry over."""
    if "average" in state:
        return state
    migrated_state = {
        "weights": state["weights"],
        "optimisers": state["optimisers"],
        "average": state["weights"],
        "start": state.get("start", state["weights"]),
        "has_reference": has_reference,
        "games": state["counts"]["games"] if "counts" in state else state["games"],
        "versions": state.get("versions", 0),
        "next_round": 0,
        "sample_credit": 0.0,
        "replay": None,  # This selects every stored round.
        "min_replay_games": None,  # This selects the number of stored games.
        "held_out": None,
        "has_prior": True,
    }
    if migrated_state["versions"]:
        migrated_state["start"] = load_network(run_directory / "pool/000.pt").state_dict()
    if promotion := state.get("promotion"):
        # The best network was the one that played the games and became the final one, as the average now does.
        for key, index in ("start", 0), ("anchor", promotion["anchor"]), ("average", promotion["best"]):
            path = run_directory / f"networks/{index:04}.pt"
            migrated_state[key] = load_network(path).state_dict() if promotion["entered"] else state["weights"]
        migrated_state["rating"] = {key: promotion[key] for key in ("elo", "anchor_elo", "matches")}
    return migrated_state
