import hashlib

import numpy as np

from data.dataset import Dataset
from data.prepare import prepare_dataset
from data.sampler import NO_MOVE, Sampler
from go_engine.core import features
from go_engine.network.rollout_policy import load_rollout_policy
from tests.helpers import RELEASED_DIRECTORY


def build_sampler(dataset):
    return Sampler(dataset, dataset.get_split_indices("all"), load_rollout_policy(RELEASED_DIRECTORY / "rollout.npz"))


def build_batch_of_all_positions(sgf_text):
    dataset, _ = prepare_dataset([("games.sgf", sgf_text.encode())], 1, lambda _: None)
    (batch,) = build_sampler(dataset).iterate_evaluation_batches(100, 100)
    return batch


def test_seeded_batch_matches_released_version():
    batch = build_sampler(Dataset.load(RELEASED_DIRECTORY / "games.h5")).sample_batch(64, (1, 2))
    contents = b"".join(np.nan_to_num(array).astype(np.float32).tobytes() for array in batch)
    assert hashlib.sha256(contents).hexdigest()[:16] == "846f978f6906c750"


def test_targets_are_for_player_to_move():
    batch = build_batch_of_all_positions("(;SZ[7]KM[6.5]RE[B+3.5]AB[ea:eg]AW[fa:fg];B[bb];W[gd];W[gb];B[bf])")
    signs = np.array([1, -1, -1, 1])
    assert batch.move.tolist() == [36, 27, 41, 8]
    assert batch.opponent_move.tolist() == [27, NO_MOVE, 8, NO_MOVE]
    assert np.array_equal([batch.value, batch.score, batch.komi], np.outer([1, 3.5, -6.5], signs))
    assert np.array_equal(np.sign(batch.ownership[:, 4]), signs)
    assert np.array_equal(batch.planes[:, 0, 4, features.OWN_STONE], signs > 0)


def test_unknown_komi_or_result_gives_no_value_target():
    batch = build_batch_of_all_positions("(;SZ[9]RE[B+3];B[aa])(;SZ[9]KM[7]RE[Void];B[bb])")
    assert len(batch.move) == 2
    assert np.isnan([batch.value, batch.score]).all()


def test_symmetries_transform_targets_with_planes():
    batch = build_sampler(Dataset.load(RELEASED_DIRECTORY / "games.h5")).sample_batch(500, (0, 0))
    assert not features.get_illegal_move_mask(batch.planes)[np.arange(500), batch.move].any()
