from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from go_engine.core.features import PLANE_COUNT
from go_engine.errors import UserError
from go_engine.network.katago_backend import KataGoEvaluator, load_katago_evaluator
from go_engine.network.katago_format import read_katago_model
from tests.network.katago_files import ORDINARY, POOLING, write_random_network
from tests.network.winograd_inputs import create_worst_case_planes
from training.benchmarks.katago_parity import query_katago, start_katago

BOARD_SIZES = 19, 9, 13, 7
KOMI = 6.5
# KataGo's rule name, and the global inputs that it sets. The second excludes games without a result.
RULE_INPUTS = {"japanese": {9: 1, 10: 1}, "tromp-taylor": {6: 1, 7: 0.5, 8: 1, 18: 0.5}}


def create_position(size, rules):
    """Return GTP commands and network inputs for scattered stones, which have four liberties and form no ladder."""
    colours = np.zeros((size, size), int)
    colours[1:-1:2, 1:-1:2] = np.random.default_rng(size).integers(3, size=(size // 2, size // 2))
    planes, global_inputs = np.zeros((1, size, size, PLANE_COUNT), np.uint8), np.zeros((1, 19), np.float32)
    planes[..., 0], planes[..., 1], planes[..., 2] = 1, colours == 1, colours == 2
    if rules == "tromp-taylor":
        planes[..., 18:20] = planes[..., 1:3]  # the current area
    # Territory scoring charges each player a point for each stone, through the komi.
    komi = KOMI + (rules == "japanese") * ((colours == 1).sum() - (colours == 2).sum())
    for index, value in {5: -komi / 20, **RULE_INPUTS[rules]}.items():
        global_inputs[0, index] = value
    stones = [f"{' BW'[colours[y, x]]} {'ABCDEFGHJKLMNOPQRST'[x]}{size - y}" for y, x in np.argwhere(colours)]
    commands = [f"boardsize {size}", f"kata-set-rules {rules}", f"komi {KOMI}", f"set_position {' '.join(stones)}"]
    return commands, (planes, global_inputs)


def assert_matches_katago(program, network_path):
    positions = [create_position(size, rules) for size in BOARD_SIZES for rules in RULE_INPUTS]
    with closing(start_katago(program, network_path)) as process:
        replies = [query_katago(process, [*commands, "kata-raw-nn 0"]) for commands, _ in positions]
    evaluator = load_katago_evaluator(network_path)
    for (_, inputs), expected in zip(positions, replies, strict=True):
        actual = evaluator(*inputs)  # Black is to move, and KataGo reports for White.
        probabilities = np.concatenate([expected["policy"], expected["policyPass"]])
        is_compared = probabilities > 1e-4  # It prints six decimals, and NAN for an illegal move.
        assert np.ptp(actual.policy[0, is_compared] - np.log(probabilities[is_compared])) < 0.04
        np.testing.assert_allclose(-actual.ownership[0], expected["whiteOwnership"], atol=0.015)
        np.testing.assert_allclose(actual.value, expected["whiteLoss"] - expected["whiteWin"], atol=0.002)
        np.testing.assert_allclose(actual.no_result, expected["noResult"], atol=0.002)
        np.testing.assert_allclose(-actual.score, expected["whiteLead"], atol=0.03)
        variance = expected["whiteScoreSelfplaySq"] - expected["whiteScoreSelfplay"] ** 2
        np.testing.assert_allclose(actual.score_deviation, np.sqrt(variance), atol=0.03)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("g170.txt.gz", {"version": 8, "blocks": (ORDINARY, POOLING), "stem_size": 5}),
        ("9.bin.gz", {"version": 9, "blocks": (POOLING,), "stem_size": 1}),
        ("10.bin.gz", {"version": 10, "channels": 37}),
        ("11.bin.gz", {"version": 11, "activation": "MISH"}),
        ("12.bin.gz", {"version": 12}),
        ("13.txt.gz", {"version": 13, "activation": "MISH"}),
        ("b18.bin.gz", {"version": 14, "activation": "MISH", "blocks": ((ORDINARY, ORDINARY), (POOLING, ORDINARY))}),
        ("b28.bin.gz", {"version": 15, "activation": "MISH", "channels": 64}),
        ("16.bin.gz", {"version": 16, "activation": "MISH", "blocks": (((POOLING,), ORDINARY), ORDINARY)}),
        ("negative-activations.bin.gz", {"version": 15, "activation": "MISH", "shift": -3}),
        ("dead-channels.bin.gz", {"version": 15, "activation": "MISH", "odd_input_scale": 1e-38}),
    ],
)
def test_outputs_match_katago(tmp_path, katago_program, name, options):
    assert_matches_katago(katago_program, write_random_network(tmp_path / name, seed=options["version"], **options))


def test_dead_channels_are_dropped_and_no_parameter_is_subnormal(tmp_path):
    live, dead = (
        load_katago_evaluator(
            write_random_network(tmp_path / "model.bin.gz", channels=69, odd_input_scale=scale)
        )._table
        for scale in (1, 1e-38)
    )
    assert len(dead.weights) < 0.6 * len(live.weights)
    assert np.abs(dead.parameters[dead.parameters != 0]).min() > 1e-30


def test_version_17_gives_the_outputs_of_version_15(tmp_path):
    """They differ only in their headers, and KataGo 1.16.4 cannot read version 17."""
    paths = [write_random_network(tmp_path / f"{version}.bin.gz", version=version) for version in (15, 17)]
    outputs = [load_katago_evaluator(path)(*create_position(9, "japanese")[1]) for path in paths]
    assert all(map(np.array_equal, *outputs))


def test_outputs_do_not_depend_on_the_batch_or_the_thread(tmp_path):
    evaluator = load_katago_evaluator(write_random_network(tmp_path / "model.bin.gz", version=15, activation="MISH"))
    batches = [[create_position(size, rules)[1] for rules in RULE_INPUTS] for size in BOARD_SIZES] * 3
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda batch: evaluator(*map(np.concatenate, zip(*batch, strict=True))), batches)
    for batch, actual in zip(batches, results, strict=True):
        expected = map(np.concatenate, zip(*(evaluator(*inputs) for inputs in batch), strict=True))
        assert all(map(np.array_equal, actual, expected))


@pytest.mark.parametrize(("scale", "expected_message"), [(1e20, "a weight above"), (1e8, "activations overflow")])
def test_huge_weights_raise_an_error(tmp_path, scale, expected_message):
    path = write_random_network(tmp_path / "model.bin.gz", odd_input_scale=scale)
    with pytest.raises(UserError, match=expected_message):
        load_katago_evaluator(path)(*create_position(9, "japanese")[1])


@pytest.mark.parametrize("channel_count", [16, 64])  # With 16, each weight is at its bound; with 64, their sum is.
def test_worst_case_inputs_overflow_no_integer(tmp_path, channel_count):
    """Every channel holds a 7x7 pattern that drives one element to its bound, under weights of one sign."""
    path = write_random_network(tmp_path / "model.bin.gz", blocks=(ORDINARY,), channels=channel_count)
    model = read_katago_model(path)
    (block,), head = model.blocks, model.policy_head
    for part in block, head:
        for normalisation in part.input_normalisation, part.hidden_normalisation:
            normalisation.scale[:], normalisation.shift[:] = 1, 0

    def create_selection(kernel):
        """Return a kernel of the same shape that copies input 0 to every output."""
        selection = np.zeros_like(kernel)
        selection[:, 0, kernel.shape[2] // 2, kernel.shape[2] // 2] = 1
        return selection

    block = block._replace(
        first_kernel=np.ones_like(block.first_kernel), last_kernel=create_selection(block.last_kernel)
    )
    head = head._replace(
        first_kernel=create_selection(head.first_kernel),
        pooling=head.pooling._replace(matrix=0 * head.pooling.matrix),
        last_kernel=create_selection(head.last_kernel),
    )
    model = model._replace(stem_kernel=create_selection(model.stem_kernel), blocks=[block], policy_head=head)
    planes, window_sums = create_worst_case_planes()
    policy = KataGoEvaluator(model)(planes, np.zeros((len(planes), 19), np.float32)).policy[:, :-1]
    expected = planes[..., 0] + channel_count * window_sums
    np.testing.assert_allclose(policy, expected.reshape(policy.shape), atol=channel_count / 8)
