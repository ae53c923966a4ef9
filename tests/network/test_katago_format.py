import gzip
import tracemalloc

import numpy as np
import pytest

from go_engine.errors import UserError
from go_engine.network import katago_format
from go_engine.network.katago_backend import load_katago_evaluator
from go_engine.network.katago_format import read_katago_model
from tests.network.katago_files import ORDINARY, POOLING, ModelWriter, write_random_network

HEADER_END = b"150.0\n" + b"0\n" * 8  # of version 15
STEM_HEADER = b"convolution\n3\n3\n22\n24\n1\n1\n"


@pytest.fixture
def read_error(tmp_path):
    """A function that reads a file, asserts that it is refused in one line that names it, and returns that line."""

    def read_contents(contents, is_compressed=False):
        path = tmp_path / "model.bin.gz"
        path.write_bytes(contents if is_compressed else gzip.compress(contents, 1))
        with pytest.raises(UserError) as error:
            read_katago_model(path)
        assert str(error.value).startswith(f"{path}: ") and str(error.value).isprintable()
        return str(error.value)

    return read_contents


def list_leaves(value):
    return [leaf for each in value for leaf in list_leaves(each)] if isinstance(value, (tuple, list)) else [value]


def test_text_and_binary_files_give_the_same_model(tmp_path):
    paths = [write_random_network(tmp_path / f"model{suffix}", version=15) for suffix in katago_format.SUFFIXES]
    paths.append(tmp_path / "windows.txt.gz")
    paths[2].write_bytes(gzip.compress(gzip.decompress(paths[1].read_bytes()).replace(b"\n", b"\r\n"), 1))
    expected, *others = (list_leaves(read_katago_model(path)) for path in paths)
    for actual in others:
        assert all(np.array_equal(*pair) for pair in zip(actual, expected, strict=True))


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        (b"network\n15\n", b"network\n5\n", "model version 5 needs older input features"),
        (b"network\n15\n", b"network\n18\n", "model version 18 is too new"),
        (b"network\n15\n", b"network\n\x1b[2J\n", "expected a non-negative integer"),
        (b"\n22\n19\n", b"\n22\n14\n", "dimension 14; expected 19"),
        (HEADER_END, b"150.0\n1\n" + b"0\n" * 7, "human-imitation"),
        (HEADER_END, b"150.0\n0\n1\n" + b"0\n" * 6, "variant of the pass-alive or territory input"),
        (HEADER_END, b"150.0\n" + b"0\n" * 7 + b"1\n", "option of a later KataGo"),
        (b"trunk\n4\n", b"trunk\n0\n", "block count is 0"),
        (b"trunk\n4\n", b"trunk\n999999999\n", "more than 1000 blocks"),
        (b"24\n0\n0\n", b"24\n1\n0\n", "RMS normalisation"),
        (b"ordinary_block", b"transformer_attention_block", "it is a transformer"),
        (b"gpool_block", b"dilated_block", "unknown block type 'dilated_block'"),
        (b"ACTIVATION_RELU", b"ACTIVATION_IDENTITY", "activation 'ACTIVATION_IDENTITY'"),
        (b"3\n3\n24\n19\n1\n1\n", b"3\n3\n24\n19\n2\n2\n", "dilation 2"),
        (b"3\n3\n24\n19\n", b"5\n5\n24\n19\n", "5x5 convolution"),
        (b"3\n3\n24\n19\n", b"3\n3\n24\n100000\n", "100000 channels; the limit is 1024"),
        (b"3\n3\n24\n19\n", b"3\n3\n25\n19\n", "dimension 25; expected 24"),
        (b"normalisation\n24\n0.1\n", b"normalisation\n24\n-9\n", "variance is not positive"),
        (b"\n21.0\n", b"\nnan\n", "NaN or infinite"),
        (b"\n21.0\n", b"\n1e99\n", "NaN or infinite"),
        (STEM_HEADER + b"@BIN@", STEM_HEADER + b"@BAN@", "a weight is not a number"),
    ],
)
def test_unsupported_or_invalid_field_is_named(read_error, old, new, expected_message):
    assert expected_message in read_error(ModelWriter(version=15).serialise().replace(old, new, 1))


def test_limits_on_nesting_and_parameters_are_enforced(read_error, monkeypatch):
    assert "nesting levels" in read_error(ModelWriter(blocks=((((ORDINARY,),),),)).serialise())
    monkeypatch.setattr(katago_format, "MAX_PARAMETERS", 10_000)
    assert "more than 10,000 parameters" in read_error(ModelWriter().serialise())


@pytest.mark.parametrize("is_binary", [True, False])
def test_truncated_or_extended_contents_are_refused(read_error, is_binary):
    contents = ModelWriter(is_binary, version=15, blocks=(POOLING,), channels=6).serialise()
    for length in [*range(0, 200, 7), *range(200, len(contents) - 20, len(contents) // 40)]:
        assert "corrupt" in read_error(contents[:length])
    assert "data after the last layer" in read_error(contents + b"extra")


def test_damaged_gzip_stream_is_refused(read_error):
    contents = ModelWriter().serialise()
    compressed = gzip.compress(contents, 0)  # Level 0 stores the weights, so only the checksum reveals a change.
    changed = compressed[:-20] + bytes([compressed[-20] ^ 1]) + compressed[-19:]
    for damaged in b"", b"<!DOCTYPE html>", contents, compressed[:-1], compressed[:5000], changed:
        assert "corrupt, or not a KataGo network" in read_error(damaged, is_compressed=True)


@pytest.mark.parametrize("filler", [b" ", b"0", b"\0"])
def test_decompression_bomb_is_refused_without_expansion(read_error, filler):
    contents, padding = ModelWriter().serialise(), gzip.compress(filler * 2**20) * 200
    tracemalloc.start()
    for prefix in b"", contents[: contents.index(b"@BIN@")], contents:
        read_error(gzip.compress(prefix, 1) + padding, is_compressed=True)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * 2**20


def test_missing_file_and_directory_are_refused(tmp_path):
    with pytest.raises(UserError, match="no such network file"):
        read_katago_model(tmp_path / "missing.bin.gz")
    with pytest.raises((UserError, PermissionError)):  # Windows raises the latter.
        read_katago_model(tmp_path)


@pytest.mark.filterwarnings("error")
def test_random_byte_changes_load_or_raise_a_user_error(tmp_path):
    contents, random = ModelWriter(version=15, channels=11).serialise(), np.random.default_rng(0)
    path, error_count = tmp_path / "model.bin.gz", 0
    for _ in range(60):
        changed = np.frombuffer(contents, np.uint8).copy()
        changed[random.integers(len(changed), size=8)] = random.integers(256, size=8)
        path.write_bytes(gzip.compress(changed.tobytes(), 0))
        try:
            load_katago_evaluator(path)
        except UserError:
            error_count += 1
    assert 0 < error_count < 60
