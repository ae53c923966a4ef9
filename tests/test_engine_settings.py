from dataclasses import replace

import pytest

from go_engine.cli import parse_command_line
from go_engine.engine_settings import GtpSettings
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.network import bundled
from go_engine.network.loader import load_evaluator
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SEARCH_PRESETS, SearchLimits, SearchSettings
from go_engine.settings import iterate_options


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("gtp --level 3 --visits 2000", "--visits has no effect with --level 3, which does not search"),
        ("play --level 7 --visits 31", "--visits has no effect with --level 7, which searches at most 30 visits"),
        ("play --level 5 --time 2", "--time has no effect with --level 5"),
        ("gtp --visits 5 --time 2", "--visits is not allowed with --time"),
        ("gtp --level 2 --ponder", "--ponder has no effect"),
        ("gtp --visits 1 --ponder", "--ponder has no effect"),
        ("gtp --player random --visits 5", "--visits has no effect with --player"),
        ("gtp --player random --level 10", "--level has no effect with --player"),
        ("gtp --player random --ponder", "--ponder has no effect with --player"),
        ("gtp --rollout-weight 1 --value-network a", "--value-network has no effect"),
        ("gtp --priors rollout --rollout-weight 1 --network a", "--network has no effect"),
        ("play --priors rollout --rollout-weight 1 --device cuda", "--device has no effect"),
        ("play --priors rollout --value-network a --network b", "--network has no effect"),
    ],
)
def test_option_without_effect_is_rejected(command_line, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_command_line(command_line.split())


@pytest.mark.parametrize(
    ("options", "expected_visits"), [("--level 8 --visits 20 --ponder", 20), ("--level 8 --time 5", 90)]
)
def test_lower_of_level_and_visit_limit_applies(options, expected_visits):
    assert parse_command_line(["gtp", *options.split()]).build_engine().max_visits == expected_visits


def test_every_search_option_reaches_engine():
    options = "--time 3 --threads 3 --memory 5 --rollout-weight .5 --exploration 2 --first-play-reduction .7"
    engine = parse_command_line(f"gtp {options} --prior-temperature 4 --resign-below .3".split()).build_engine()
    assert engine.search.settings == SearchSettings(
        threads=3, tree_megabytes=5, rollout_weight=0.5, exploration=2, first_play_reduction=0.7, prior_temperature=4
    )
    assert (engine.limits, engine.resignation.winrate_threshold) == (SearchLimits(seconds=3), 0.3)


@pytest.mark.parametrize(("options", "expected_exploration"), [("", 1), ("--exploration 0", 0)])
def test_search_preset_supplies_the_defaults(options, expected_exploration):
    settings = parse_command_line(f"gtp --search katago --threads 1 {options}".split()).build_engine().search.settings
    assert settings == replace(SEARCH_PRESETS["katago"], exploration=expected_exploration)


def test_option_names_match_released_toml_keys():
    assert {field.option.name for field in iterate_options(GtpSettings)} == {
        *("visits", "time", "rules", "level", "resign-below", "network", "value-network", "priors", "rollout-policy"),
        *("device", "threads", "memory", "rollout-weight", "exploration", "first-play-reduction", "prior-temperature"),
        *("seed", "ponder", "strict", "name", "player", "search"),
    }


@pytest.mark.parametrize(("level", "size"), [(10, 9), (10, 13), (10, 11), (5, 9)])
def test_only_highest_level_uses_size_specific_network(position_evaluator, level, size):
    expected_path = bundled.SPECIALISTS.get(size, bundled.NETWORK) if level == 10 else bundled.NETWORK
    expected_evaluator = PositionEvaluator(load_evaluator(expected_path), position_evaluator.rollout_policy)
    actual_evaluator = parse_command_line(["gtp", "--level", str(level)]).build_engine().position_evaluator
    expected_logits = expected_evaluator.evaluate_position(Game(size)).logits
    assert actual_evaluator.evaluate_position(Game(size)).logits.tolist() == expected_logits.tolist()


def test_invalid_game_options_are_reported_in_one_line(run_expecting_error):
    assert "room for 4 handicap stones" in run_expecting_error("play", "--size", 8, "--handicap", 5)
    assert "unknown rules" in run_expecting_error("gtp", "--rules", "chess")
