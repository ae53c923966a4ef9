from random import Random

import pytest

from tests.stress.fuzz_targets import TARGETS


@pytest.mark.parametrize("target_name", TARGETS)
def test_mutated_input_is_parsed_or_rejected_in_one_line(target_name, tmp_path, position_evaluator):
    """Each target's `run` function contains the assertions."""
    target, rng = TARGETS[target_name], Random(1)
    for sample in target.samples:
        target.run(sample, tmp_path)
    for _ in range(250):
        target.run(target.mutate_input(rng.choice(target.samples), rng), tmp_path)
