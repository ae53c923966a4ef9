"""Files of earlier releases remain usable, and a corrupt, foreign or newer file is reported in one line."""

import shutil

import h5py
import numpy as np
import onnx
import pytest
import torch

from data.dataset import GAME_DTYPE, Dataset, read_arrays
from data.examples import OWNERSHIP_SCALE, Examples
from data.sampler import Sampler
from go_engine.core.features import allocate_planes
from go_engine.core.grid import BLACK, PASS, WHITE, make_point, pack_move
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.network.loader import load_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.network.torch_backend.model import load_network
from go_engine.network.weights import Architecture
from go_engine.tournament.standings import GameResult
from go_engine.tournament.state import STATE_FILE_NAME, read_state
from go_engine.tournament.store import ResultStore
from tests.helpers import RELEASED_DIRECTORY
from training import export
from training.checkpoint import load_checkpoint
from training.classic.players import load_player
from training.classic.q_network import load_q_network

DATASET_PATH = RELEASED_DIRECTORY / "games.h5"
ONNX_PATH = RELEASED_DIRECTORY / "final.onnx"
EMPTY_BOARD_INPUTS = allocate_planes(1, 5), np.zeros(1, np.float32)
FILE_NAMES = (
    "games.h5",
    "round.h5",
    "final.onnx",
    "final.pt",
    "checkpoint.pt",
    "q-network.pt",
    "rollout.npz",
    STATE_FILE_NAME,
)
CORRUPTION_TRIAL_COUNT = 60


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(RELEASED_DIRECTORY / "runs.tar.xz", directory, filter="data")
    return directory


@pytest.fixture(scope="module")
def samples_directory(runs_directory, tmp_path_factory):
    """A directory with one file of each format in FILE_NAMES, in the form that is written today."""
    directory = tmp_path_factory.mktemp("samples")
    Dataset.load(DATASET_PATH).save(directory / "games.h5")
    Examples.load(runs_directory / "value/held-out/00000000.h5").save(directory / "round.h5")
    for name in "final.pt", "checkpoint.pt", "rollout.npz":
        shutil.copy(RELEASED_DIRECTORY / name, directory)
    shutil.copy(runs_directory / "dqn/q-network.pt", directory)
    onnx_contents = export._serialise_with_metadata(onnx.load(ONNX_PATH), Architecture.parse("n1c4"))
    (directory / "final.onnx").write_bytes(onnx_contents)
    store = ResultStore(directory, read_state(RELEASED_DIRECTORY / "tournament/cup" / STATE_FILE_NAME).header)
    store.write_state()
    for game_number, black_index, white_index in (1, 0, 1), (2, 1, 0):
        result = GameResult(
            game_number, 0, black_index, white_index, "B+R", "White resigned.", [623], 5, (3, 3), (0.5, 0.5)
        )
        store.add_game(result, GameRecord(7))
    return directory


def load_contents(path):
    """Load `path` with the product's reader for its name, and return its contents in a comparable form."""
    match path.name:
        case "games.h5":
            dataset = Dataset.load(path)
            return dataset.games.tobytes(), dataset.digest
        case "round.h5":
            examples = Examples.load(path)
            return examples.dataset.digest, examples.targets.tobytes()
        case "final.onnx":
            return [output.tobytes() for output in load_evaluator(path)(*EMPTY_BOARD_INPUTS)]
        case "rollout.npz":
            return load_rollout_policy(path).tobytes()
        case "state.jsonl":
            state = read_state(path)
            return state.header.seed, list(state.results)[:1]
        case "checkpoint.pt":
            weights = load_checkpoint(path.parent)["state"]["weights"]
        case _:
            weights = (load_network if path.name == "final.pt" else load_q_network)(path).state_dict()
    return [weight.numpy().tobytes() for weight in weights.values()]


def pack_black_move(row, column):
    return pack_move(BLACK, make_point(row, column))


def test_released_networks_and_datasets_are_usable(run_json, runs_directory):
    assert Dataset.load(DATASET_PATH).position_count == 2640
    options = "--positions", 500, "--rollout-policy", RELEASED_DIRECTORY / "rollout.npz"
    int8_metrics, float_metrics = (
        run_json("evaluate", DATASET_PATH, "--network", ONNX_PATH.with_suffix(suffix), *options)
        for suffix in (".onnx", ".pt")
    )
    assert int8_metrics["cross_entropy"] == pytest.approx(float_metrics["cross_entropy"], abs=0.05)
    assert int8_metrics["rollout_top1"] > 0.1
    game = Game(3)
    assert game.get_legal_move_mask()[load_player(str(runs_directory / "dqn/q-network.pt"), 0).choose_move(game)]


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_corruption_is_reported_or_has_no_effect(samples_directory, file_name, tmp_path, capfd):
    original_bytes, path = (samples_directory / file_name).read_bytes(), tmp_path / file_name
    expected = load_contents(samples_directory / file_name)
    # A truncated tournament state is a valid state with fewer games.
    accepted_contents = [expected, (expected[0], [])] if file_name == STATE_FILE_NAME else [expected]
    metadata_size = min(len(original_bytes), 3000)  # The formats keep their metadata at the start or the end.
    rng, error_count = np.random.default_rng(0), 0
    for trial_index in range(CORRUPTION_TRIAL_COUNT):
        corrupt_bytes = bytearray(original_bytes)
        offset = rng.integers(len(original_bytes)) if trial_index % 2 else rng.integers(-metadata_size, metadata_size)
        if trial_index % 6 == 1:
            del corrupt_bytes[offset:]
        else:
            corrupt_bytes[offset] ^= 1 << rng.integers(8)
        path.write_bytes(corrupt_bytes)
        try:
            assert load_contents(path) in accepted_contents, f"offset {offset}"
        except UserError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            error_count += 1
    assert error_count > CORRUPTION_TRIAL_COUNT / 5
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("file_name", FILE_NAMES)
def test_file_of_another_format_is_reported(samples_directory, file_name, tmp_path):
    for other_name in set(FILE_NAMES) - {file_name} - ({"round.h5"} if file_name == "games.h5" else set()):
        shutil.copy(samples_directory / other_name, tmp_path / file_name)
        with pytest.raises(UserError, match=f"{file_name}: .*(corrupt|not a)"):
            load_contents(tmp_path / file_name)


def test_newer_format_version_is_reported(samples_directory, tmp_path):
    for name in "final.pt", "checkpoint.pt", "q-network.pt":
        torch.save(torch.load(samples_directory / name) | {"version": 3}, tmp_path / name)
    for name in "games.h5", "round.h5":
        with h5py.File(shutil.copy(samples_directory / name, tmp_path), "a") as file:
            file.attrs["version"] = 2
    np.savez(tmp_path / "rollout.npz", pattern_version=99, steps=[])
    model = onnx.load(ONNX_PATH)
    onnx.helper.set_model_props(model, {"go-engine.format": "2"})
    onnx.save(model, tmp_path / "final.onnx")
    (tmp_path / STATE_FILE_NAME).write_text('{"format": "go-engine.tournament", "version": 3}\n')
    for name in FILE_NAMES:
        with pytest.raises(UserError, match=f"{name}: made by a newer"):
            load_contents(tmp_path / name)


@pytest.mark.parametrize("reference_type", ["link", "virtual", "external"])
def test_dataset_cannot_reference_other_files(reference_type, tmp_path):
    with h5py.File(shutil.copy(DATASET_PATH, tmp_path), "a") as file:
        moves = file.pop("moves")[:]
        if reference_type == "link":
            file["moves"] = h5py.ExternalLink(str(DATASET_PATH), "moves")
        elif reference_type == "virtual":
            layout = h5py.VirtualLayout(moves.shape, moves.dtype)
            layout[:] = h5py.VirtualSource(DATASET_PATH, "moves", moves.shape)
            file.create_virtual_dataset("moves", layout)
        else:
            file.create_dataset("moves", data=moves, external=tmp_path / "raw")
    with pytest.raises(UserError, match="does not itself hold"):
        Dataset.load(tmp_path / "games.h5")


def test_network_cannot_reference_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(ONNX_PATH), "final.onnx", save_as_external_data=True, location="weights")
    assert (tmp_path / "weights").stat().st_size
    with pytest.raises(UserError, match="corrupt"):
        load_evaluator(tmp_path / "final.onnx")


def test_network_with_wrong_output_shapes_is_rejected(tmp_path):
    model = onnx.load(ONNX_PATH)
    for node in model.graph.node:
        for names in node.input, node.output:
            names[:] = [{"policy": "ownership", "ownership": "policy"}.get(name, name) for name in names]
    onnx.save(model, tmp_path / "final.onnx")
    with pytest.raises(UserError, match="corrupt"):
        load_contents(tmp_path / "final.onnx")


@pytest.mark.parametrize(
    ("stones", "moves", "board_size"),
    [
        ([], [pack_black_move(7, 0)], 7),
        ([], [pack_black_move(0, 0), pack_black_move(0, 0)], 7),
        ([pack_black_move(0, 0), pack_black_move(0, 0)], [pack_black_move(1, 1)], 7),
        ([pack_move(BLACK, PASS)], [pack_black_move(1, 1)], 7),
        (
            [pack_black_move(0, 1), pack_black_move(1, 0), pack_move(WHITE, make_point(0, 0))],
            [pack_black_move(1, 1)],
            7,
        ),
        ([], [pack_black_move(0, 0)], 20),
        ([pack_black_move(0, 0)], [], 7),
    ],
)
def test_dataset_with_an_invalid_game_is_rejected(stones, moves, board_size, tmp_path):
    games = np.array([(board_size, len(stones), len(moves), 0, 7.5, 1, 0.5, False)], GAME_DTYPE)
    Dataset(games, np.array(stones + moves, np.uint16)).save(tmp_path / "games.h5")
    with pytest.raises(UserError, match="game 1 has an"):
        Dataset.load(tmp_path / "games.h5")


@pytest.mark.parametrize(
    ("field_name", "invalid_value"),
    [("position", -1), ("position", 10**6), ("value", np.nan), ("policy", np.inf)],
)
def test_round_with_invalid_targets_is_rejected(runs_directory, field_name, invalid_value, tmp_path):
    examples = Examples.load(runs_directory / "selfplay/replay/00000000.h5")
    examples.targets[field_name][-1] = invalid_value
    examples.save(tmp_path / "round.h5")
    with pytest.raises(UserError, match="targets do not fit"):
        Examples.load(tmp_path / "round.h5")


def test_version_1_round_is_migrated_with_its_targets(runs_directory, tmp_path):
    path = runs_directory / "selfplay/replay/00000000.h5"
    examples, (stored_targets, ownership) = Examples.load(path), read_arrays(path, "targets", "owners")
    targets = np.sort(examples.targets, order="position")
    zeros = np.zeros(len(targets), np.int64)
    sampler = Sampler(examples.dataset, examples.dataset.get_split_indices("all"), ownership=ownership)
    expected = sampler.build_batch(examples.size, stored_targets["position"], zeros, zeros > 0)
    assert targets["ownership"] / OWNERSHIP_SCALE == pytest.approx(expected.ownership, abs=0.01)
    assert (targets["komi"] == expected.komi[:, None]).all()
    assert targets["value"][:, -1] == pytest.approx(stored_targets["value"], abs=0.001)
    best_moves = stored_targets["moves"][np.arange(len(targets)), stored_targets["shares"].argmax(1)]
    assert (targets["policy"][np.arange(len(targets)), best_moves] == stored_targets["shares"].max(1)).all()
    stored_targets["moves"][-1] = examples.size**2 + 1
    examples.dataset.save(tmp_path / "round.h5", extra_arrays={"targets": stored_targets, "owners": ownership})
    with pytest.raises(UserError, match="corrupt"):
        Examples.load(tmp_path / "round.h5")
