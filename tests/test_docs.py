"""Checks the manual's links and command lines, and the commands' --help."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import pytest

from go_engine.cli import COMMANDS, import_command, parse_command_line
from go_engine.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "go_engine/network/bundled/CARD.md"])
RELEASED_COMMAND_LINES = (ROOT / "tests/released/1/command_lines.txt").read_text("utf-8").splitlines()
CODE_BLOCK_PATTERN = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text("utf-8"))


def find_relative_links(page):
    """Return the (path, anchor) of each link in `page`."""
    targets = re.findall(r'(?:\]\(|src=")([^)"\s]+)', read_prose(page))
    return [target.partition("#")[::2] for target in targets if "://" not in target]


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_engine_commands(shell_line):
    """Yield the arguments of each `go-engine` command in `shell_line`, including those quoted as a player."""
    for command in shell_line.split(" && "):
        tokens = list(takewhile(lambda token: token not in ("<", ">"), shlex.split(command, comments=True)))
        if tokens[1:3] == ["-m", "go_engine"]:
            tokens = ["go-engine", *tokens[3:]]
        if len(tokens) > 1 and Path(tokens[0]).name == "go-engine":
            yield tokens[1:]
            for token in tokens[1:]:
                yield from find_engine_commands(token)


def find_documented_commands(pages):
    blocks = [block for page in pages for block in CODE_BLOCK_PATTERN.findall(page.read_text("utf-8"))]
    lines = "".join(code for language, code in blocks if language == "sh").replace("\\\n", " ").splitlines()
    return [arguments for line in lines if "$" not in line for arguments in find_engine_commands(line)]


def read_help(arguments, capsys):
    with pytest.raises(SystemExit) as exit_info:
        parse_command_line([*arguments, "--help"])
    assert exit_info.value.code == 0
    return " ".join(capsys.readouterr().out.split())


def test_relative_links_resolve():
    broken_links = [
        f"{page.name}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in find_relative_links(page)
        if not (target := page.parent / (path or page.name)).exists() or (anchor and anchor not in find_anchors(target))
    ]
    assert broken_links == []


def test_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert {ROOT / path for path, _ in find_relative_links(readme)} >= set(PAGES) - {readme}


def test_documented_modules_exist():
    pattern = r"python -m ((?:training|tests|benchmarks)(?:\.[a-z_]+)+)"
    pages = [page for page in PAGES if page.name != "CHANGELOG.md"]  # The changelog names removed modules.
    modules = {module for page in pages for module in re.findall(pattern + r"(?![\w.])", page.read_text("utf-8"))}
    assert modules
    assert [module for module in modules if not (ROOT / f"{module.replace('.', '/')}.py").exists()] == []


def test_manual_shows_the_main_commands():
    assert {"play", "gtp", "match", "train"} <= {arguments[0] for arguments in find_documented_commands(PAGES)}


@pytest.mark.parametrize("arguments", find_documented_commands(PAGES), ids=shlex.join)
def test_documented_command_line_parses(arguments, tmp_path):
    if "--config" in arguments:  # Parsing reads the file.
        index = arguments.index("--config") + 1
        (config_path := tmp_path / "config.toml").touch()
        arguments = [*arguments[:index], str(config_path), *arguments[index + 1 :]]
    assert isinstance(parse_command_line(arguments), Settings)


@pytest.mark.parametrize("command_line", RELEASED_COMMAND_LINES)
def test_released_command_line_parses(command_line):
    assert isinstance(parse_command_line(shlex.split(command_line)[1:]), Settings)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_omits_placeholder_defaults(command, capsys):
    subcommands = [[stage] for stage in import_command(command).SETTINGS] if command == "train" else [[]]
    for subcommand in subcommands:
        assert not re.search(r"default: (None|False|inf|\()", read_help([command, *subcommand], capsys))


@pytest.mark.parametrize("command", ["play", "gtp", "review"])
def test_help_shows_numeric_defaults(command, capsys):
    assert re.search(r"--exploration C [^\[\]()]*\(default: \d", read_help([command], capsys))


@pytest.mark.parametrize(
    ("stage", "expected_option", "absent_options"),
    [
        ("supervised", "--data", {"--visits", "--targets", "--env"}),
        ("rollout", "--data", {"--from", "--compile", "--ray"}),
        ("reinforce", "--sizes", {"--reinforced", "--sgf", "--env"}),
        ("value", "--targets", {"--sgf", "--match-games", "--env"}),
        ("selfplay", "--visits", {"--reinforced", "--env"}),
        ("dqn", "--env", {"--data", "--visits", "--ray"}),
    ],
)
def test_stage_help_lists_only_applicable_options(stage, expected_option, absent_options, capsys):
    options = set(re.findall(r"--[a-z-]+", read_help(["train", stage], capsys)))
    assert expected_option in options
    assert options & absent_options == set()
