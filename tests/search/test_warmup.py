from tests.helpers import run_python

SCRIPT = """
from go_engine.core import life_and_death, rules, scoring, tactics
from go_engine.game.game import Game
from go_engine.search.players import Engine
from go_engine.search.position_evaluator import load_bundled_evaluator
from go_engine.search.settings import ResignationSettings, SearchLimits, SearchSettings
from go_engine.search.warmup import warm_up_kernels

def count_signatures():
    kernels = {**vars(life_and_death), **vars(rules), **vars(scoring), **vars(tactics)}
    return {name: len(kernel.signatures) for name, kernel in kernels.items() if hasattr(kernel, "py_func")}

position_evaluator = load_bundled_evaluator()
warm_up_kernels(position_evaluator)
counts = count_signatures()
engine = Engine(position_evaluator, SearchSettings(tree_megabytes=1), SearchLimits(4), 10, ResignationSettings(0), 1)
game = Game(7)
while not game.is_over:
    game.play(engine.choose_move(game), strict=False)
engine.estimate_final_status(game).score
print([name for name, count in count_signatures().items() if count != counts[name]])
"""


def test_complete_game_needs_no_further_scoring_or_tactics_kernel():
    result = run_python(SCRIPT)
    assert result.stdout.strip() == "[]", result.stderr
