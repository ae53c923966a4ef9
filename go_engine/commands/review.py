"""`go-engine review`: analyse every move of one or more games, and report the mistakes."""

from pathlib import Path
from typing import Annotated

from go_engine.console import print_report, print_warning
from go_engine.engine_settings import EngineSettings, LimitSettings
from go_engine.errors import UserError
from go_engine.game.record import MAX_KOMI
from go_engine.game.rules import RULE_SETS, Rules, parse_rules
from go_engine.review.analysis import DEFAULT_MISTAKE_COUNT, DEFAULT_VISITS, GameReview, review_games
from go_engine.review.output import ReviewOutput, format_summary_json, format_summary_text
from go_engine.review.sources import SourceGame, count_player_games, find_main_player, read_source_games
from go_engine.review.summary import summarise_player
from go_engine.search.settings import SearchLimits
from go_engine.settings import ForceFlag, JsonFlag, Option

MAX_SUGGESTED_NAME_COUNT = 6


class ReviewLimitSettings(LimitSettings, frozen=True, kw_only=True):
    visits: Annotated[
        int | None, Option("visits per position in the first pass", "N", 1, default_text=str(DEFAULT_VISITS))
    ] = None
    seconds: Annotated[float | None, Option("seconds per position in the first pass", "SECONDS", 0, name="time")] = None


class ReviewSettings(EngineSettings, frozen=True, kw_only=True):
    game_paths: Annotated[
        tuple[Path, ...],
        Option("an .sgf, .gib or .ngf file, or a directory of them", "GAME", name="game", positional=True),
    ]
    output_path: Annotated[Path | None, Option("an .sgf file for Sabaki, or an .html page", "FILE", name="out")] = None
    player: Annotated[
        str | None,
        Option(
            "whose mistakes to list: a name, black or white",
            "NAME",
            default_text="of several games, the most frequent name",
        ),
    ] = None
    mistake_count: Annotated[int, Option("the number of worst mistakes to list", "N", 0, name="mistakes")] = (
        DEFAULT_MISTAKE_COUNT
    )
    komi: Annotated[
        float | None, Option("White's compensation", "POINTS", -MAX_KOMI, MAX_KOMI, default_text="the record's")
    ] = None
    rules: Annotated[
        Rules | None, Option(", ".join(RULE_SETS), "NAME", parse=parse_rules, default_text="the record's, or chinese")
    ] = None
    limits: ReviewLimitSettings = ReviewLimitSettings()
    force: ForceFlag = False
    json: JsonFlag = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output_path is None:
            self.reject_options(["force"], "without --out")


SETTINGS = ReviewSettings


def run(settings: ReviewSettings) -> None:
    output_path = settings.output_path
    is_batch = len(settings.game_paths) > 1 or settings.game_paths[0].is_dir()
    sources, skip_reasons = _select_games(settings)
    player = find_main_player(sources) if is_batch and settings.player is None else settings.player
    output = ReviewOutput(sources, player, settings.mistake_count)
    if output_path:
        output.check_path(output_path, settings.force)
    for message in [f"skipped {reason}" for reason in skip_reasons] + [
        line for source in sources for line in source.warnings
    ]:
        print_warning(message)

    reviews: list[GameReview] = []
    limits = settings.limits.get_search_limits() or SearchLimits(DEFAULT_VISITS)
    try:
        for review in review_games(sources, settings.build_engine().search, limits):
            reviews.append(review)
    except KeyboardInterrupt:
        if not reviews:
            raise
    is_complete = len(reviews) == len(sources)
    if output_path and not is_complete and output_path.exists():  # Part of a review must not replace a whole one.
        output_path = None

    summary = summarise_player(reviews, player, settings.mistake_count) if is_batch and player else None
    if output_path:
        output.write_file(output_path, reviews, summary)
    json_fields: dict[str, object]
    if summary:
        games = [output.format_review_json(review) for review in reviews]
        json_fields = {"games": games, "summary": format_summary_json(summary, reviews), "skipped": skip_reasons}
        lines = format_summary_text(summary, reviews)
    else:
        json_fields, lines = output.format_review_json(reviews[0]), output.format_review_text(reviews[0])
    print_report(settings.json, json_fields, "\n".join(lines + [f"written to {output_path}"] * bool(output_path)))
    if not is_complete:
        raise KeyboardInterrupt(f"stopped after {len(reviews)} of {len(sources)} games")


def _select_games(settings: ReviewSettings) -> tuple[list[SourceGame], list[str]]:
    """Return the games to review, and one line for each file that is skipped. Raises UserError if no game remains."""
    results = list(read_source_games(settings.game_paths, settings.komi, settings.rules))
    sources = [result for result in results if isinstance(result, SourceGame)]
    skip_reasons = [str(result) for result in results if isinstance(result, UserError)]
    if not sources:
        raise UserError(
            skip_reasons[0] if skip_reasons else f"{settings.game_paths[0]}: has no .sgf, .gib or .ngf game"
        )
    if settings.player is None:
        return sources, skip_reasons
    player_sources = [source for source in sources if source.find_player_colour(settings.player)]
    if not player_sources:
        names = ", ".join(name for name, _ in count_player_games(sources).most_common(MAX_SUGGESTED_NAME_COUNT))
        raise UserError(f"--player {settings.player} is in no game; the names include {names}")
    return player_sources, skip_reasons + [
        f"{source.path}: {settings.player} is not one of its players"
        for source in sources
        if not source.find_player_colour(settings.player)
    ]
