import shutil

import h5py
import pytest

from data.dataset import Dataset
from go_engine.errors import UserError
from tests.helpers import RELEASED_DIRECTORY


def test_invalid_dataset_files_are_named_with_cause(tmp_path):
    (tmp_path / "truncated.h5").write_bytes((RELEASED_DIRECTORY / "games.h5").read_bytes()[:3000])
    h5py.File(tmp_path / "foreign.h5", "w").close()
    with h5py.File(shutil.copy(RELEASED_DIRECTORY / "games.h5", tmp_path / "future.h5"), "a") as file:
        file.attrs["version"] = 99
    expected_causes = {"truncated": "corrupt", "foreign": "not a dataset", "future": "newer", "absent": "no such"}
    for name, expected_cause in expected_causes.items():
        with pytest.raises(UserError, match=rf"{name}\.h5: .*{expected_cause}"):
            Dataset.load(tmp_path / f"{name}.h5")
