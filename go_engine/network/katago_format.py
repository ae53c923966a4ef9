"""Reads KataGo's model files into numpy arrays. This module imports neither torch nor numba.

A file is a gzip stream of whitespace-separated tokens. Each layer is a name, its dimensions and its float arrays.
An array is decimal tokens in a .txt.gz file, and the marker @BIN@ followed by little-endian float32 in a .bin.gz file.
"""

import gzip
import math
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array
from go_engine.errors import UserError
from go_engine.storage import wrap_read_errors

SUFFIXES = ".bin.gz", ".txt.gz"
MIN_VERSION, MAX_VERSION = 8, 17  # These model versions all take version 7 of KataGo's input features.
SPATIAL_INPUT_COUNT, GLOBAL_INPUT_COUNT = 22, 19
MAX_CHANNELS, MAX_BLOCKS, MAX_NESTING_DEPTH, MAX_PARAMETERS = 1024, 1000, 2, 500_000_000

_TOKEN = re.compile(rb"\s{0,256}(\S{1,256})(?=\s)")
_BINARY_MARKER = re.compile(rb"\s{0,256}@BIN@")
_LOOKAHEAD_BYTES = 1024
_MAX_DECIMAL_BYTES = 32  # the mean length of an array's decimal tokens, with their separators
_ACTIVATIONS = {"ACTIVATION_RELU": "relu", "ACTIVATION_MISH": "mish", "ACTIVATION_SILU": "silu"}
_DEFAULT_SCORE_MULTIPLIER = 20.0  # Files store their own multipliers from version 13.


class Normalisation(NamedTuple):
    """Computes activation(scale * x + shift) for each channel."""

    scale: Array
    shift: Array
    activation: str


class Dense(NamedTuple):
    weight: Array  # [outputs, inputs]
    bias: Array
    activation: str = "linear"


class PoolingBranch(NamedTuple):
    """A convolution whose outputs are pooled into three statistics per channel."""

    kernel: Array  # [outputs, inputs, size, size], as is every kernel
    normalisation: Normalisation
    matrix: Array  # [outputs, statistic * channels]


class ResidualBlock(NamedTuple):
    input_normalisation: Normalisation
    first_kernel: Array
    pooling: PoolingBranch | None  # reads the same inputs as first_kernel, and gives a bias to its outputs
    hidden_normalisation: Normalisation
    last_kernel: Array


class NestedBlock(NamedTuple):
    input_normalisation: Normalisation
    first_kernel: Array
    blocks: list["ResidualBlock | NestedBlock"]
    hidden_normalisation: Normalisation
    last_kernel: Array


class ValueHead(NamedTuple):
    kernel: Array
    normalisation: Normalisation
    hidden_layer: Dense
    outcome_layer: Dense  # the logits of a win, a loss and no result
    score_layer: Dense  # the score's mean, its deviation before softplus, the lead, and further outputs
    ownership_kernel: Array


class KataGoModel(NamedTuple):
    version: int
    score_multipliers: tuple[float, ...]  # of the first three outputs of ValueHead.score_layer
    stem_kernel: Array
    global_matrix: Array  # gives the stem a bias from the global inputs
    blocks: list[ResidualBlock | NestedBlock]
    policy_head: ResidualBlock  # has no skip connection; its input normalisation also serves the value head
    pass_layers: list[Dense]  # read the policy head's pooled statistics
    value_head: ValueHead


class _UnsupportedModelError(Exception):
    """The file is well formed, but needs a feature that is not implemented or exceeds a limit."""


def read_katago_model(path: Path) -> KataGoModel:
    """Raises UserError if the file is corrupt, too large or unsupported."""
    with wrap_read_errors(path, "network"), gzip.open(path) as stream:
        try:
            return _ModelParser(stream).read_model()
        except _UnsupportedModelError as error:
            raise UserError(f"{path}: unsupported KataGo network: {error}") from None
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UserError(f"{path}: corrupt, or not a KataGo network: {error}") from None


class _TokenReader:
    """Decompresses only as much as the tokens so far have declared, so a decompression bomb fails at once."""

    def __init__(self, stream: gzip.GzipFile) -> None:
        self._stream, self._buffer, self._parameter_count = stream, b"", 0

    def read_token(self) -> str:
        if not (match := self._consume(_TOKEN)):
            is_at_end = len(self._buffer) < _LOOKAHEAD_BYTES
            raise ValueError("it is truncated" if is_at_end else "expected a token of at most 256 bytes")
        return match[1].decode("latin-1")

    def read_integer(self) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", token := self.read_token()):
            raise ValueError(f"expected a non-negative integer, found {token[:20]!a}")
        return int(token)

    def read_array(self, *shape: int) -> Array:
        count = math.prod(shape)
        self._parameter_count += count
        if self._parameter_count > MAX_PARAMETERS:
            raise _UnsupportedModelError(f"it has more than {MAX_PARAMETERS:,} parameters")
        values = self._read_binary_floats(count) if self._consume(_BINARY_MARKER) else self._read_decimal_floats(count)
        if len(values) < count:
            raise ValueError("it is truncated")
        if not np.isfinite(values).all():
            raise ValueError("a weight is NaN or infinite")
        return values.reshape(shape)

    def check_end(self) -> None:
        """Reading to the end also verifies the gzip checksum."""
        self._fill_buffer(_LOOKAHEAD_BYTES)
        if self._buffer.strip() or self._stream.read(1):
            raise ValueError("it has data after the last layer")

    def _read_binary_floats(self, count: int) -> Array:
        self._fill_buffer(4 * count)
        values = np.frombuffer(self._buffer, "<f4", min(count, len(self._buffer) // 4))
        self._buffer = self._buffer[4 * count :]
        return values

    def _read_decimal_floats(self, count: int) -> Array:
        self._fill_buffer(count * _MAX_DECIMAL_BYTES + _LOOKAHEAD_BYTES)
        tokens = self._buffer.split(None, count)
        self._buffer = b"".join(tokens[count:])
        try:
            with np.errstate(over="ignore"):
                return np.fromiter(map(float, tokens[:count]), np.float32)
        except ValueError:
            raise ValueError("a weight is not a number") from None

    def _consume(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        self._fill_buffer(_LOOKAHEAD_BYTES)
        if match := pattern.match(self._buffer):
            self._buffer = self._buffer[match.end() :]
        return match

    def _fill_buffer(self, length: int) -> None:
        self._buffer += self._stream.read(max(length - len(self._buffer), 0))


class _ModelParser(_TokenReader):
    """Checks every dimension against the preceding layers, because the kernels trust them."""

    version = block_count = 0

    def read_model(self) -> KataGoModel:
        score_multipliers = self._read_header()
        self.read_token()
        block_count, channel_count, *_ = (self.read_integer() for _ in range(6))  # The rest repeat the blocks' sizes.
        normalisation_kind = self.read_integer() if self.version >= 15 else 0
        self._read_reserved_fields(5, since_version=15)
        stem_kernel = self._read_kernel(SPATIAL_INPUT_COUNT, channel_count, sizes=(1, 3, 5))
        global_matrix = self._read_matrix(GLOBAL_INPUT_COUNT, channel_count)
        blocks = self._read_blocks(block_count, channel_count, depth=0)
        if normalisation_kind:  # This is checked after the blocks, so that a transformer is reported as one.
            raise _UnsupportedModelError("its trunk ends in RMS normalisation")
        policy_head, pass_layers = self._read_policy_head(self._read_normalisation(channel_count))
        value_head = self._read_value_head(channel_count)
        self.check_end()
        return KataGoModel(
            self.version, score_multipliers, stem_kernel, global_matrix, blocks, policy_head, pass_layers, value_head
        )

    def _read_header(self) -> tuple[float, ...]:
        """Return the score multipliers."""
        self.read_token()
        self.version = self.read_integer()
        if not MIN_VERSION <= self.version <= MAX_VERSION:
            reason = "needs older input features" if self.version < MIN_VERSION else "is too new"
            raise _UnsupportedModelError(
                f"model version {self.version} {reason}; expected {MIN_VERSION} (the g170 run) to {MAX_VERSION}"
            )
        self._read_dimension(SPATIAL_INPUT_COUNT)
        self._read_dimension(GLOBAL_INPUT_COUNT)
        multipliers = self.read_array(7)[1:4].tolist() if self.version >= 13 else [_DEFAULT_SCORE_MULTIPLIER] * 3
        if self.version >= 15:
            if self.read_integer():
                raise _UnsupportedModelError("it is a human-imitation network, which needs player ranks as inputs")
            if self.read_integer() or self.read_integer():
                raise _UnsupportedModelError("it needs a variant of the pass-alive or territory input features")
        self._read_reserved_fields(5, since_version=15)
        return tuple(multipliers)

    def _read_blocks(self, count: int, channel_count: int, depth: int) -> list[ResidualBlock | NestedBlock]:
        self.block_count += count
        if self.block_count > MAX_BLOCKS or depth > MAX_NESTING_DEPTH:
            raise _UnsupportedModelError(f"it has more than {MAX_BLOCKS} blocks or {MAX_NESTING_DEPTH} nesting levels")
        if not count:
            raise ValueError("a block count is 0")
        return [self._read_block(channel_count, depth) for _ in range(count)]

    def _read_block(self, channel_count: int, depth: int) -> ResidualBlock | NestedBlock:
        kind = self.read_token()
        if kind.startswith("transformer"):
            raise _UnsupportedModelError("it is a transformer; use a convolutional network such as b18c384nbt")
        if kind not in ("ordinary_block", "gpool_block", "nested_bottleneck_block"):
            raise ValueError(f"unknown block type {kind[:40]!a}")
        self.read_token()
        inner_count = self.read_integer() if kind == "nested_bottleneck_block" else None
        normalisation, kernel = self._read_normalisation(channel_count), self._read_kernel(channel_count)
        if inner_count is None:
            pooling = self._read_pooling_branch(channel_count, len(kernel)) if kind == "gpool_block" else None
            return ResidualBlock(normalisation, kernel, pooling, *self._read_block_end(len(kernel), channel_count))
        blocks = self._read_blocks(inner_count, len(kernel), depth + 1)
        return NestedBlock(normalisation, kernel, blocks, *self._read_block_end(len(kernel), channel_count))

    def _read_block_end(self, input_count: int, output_count: int) -> tuple[Normalisation, Array]:
        return self._read_normalisation(input_count), self._read_kernel(input_count, output_count)

    def _read_pooling_branch(self, input_count: int, output_count: int) -> PoolingBranch:
        kernel = self._read_kernel(input_count)
        normalisation = self._read_normalisation(len(kernel))
        return PoolingBranch(kernel, normalisation, self._read_matrix(3 * len(kernel), output_count))

    def _read_policy_head(self, trunk_normalisation: Normalisation) -> tuple[ResidualBlock, list[Dense]]:
        self.read_token()
        output_count = 1 if self.version < 12 else 2 if self.version < 16 else 4
        if self.version >= 17:
            output_count = self._read_dimension()
        self._read_reserved_fields(3, since_version=17)
        kernel = self._read_kernel(len(trunk_normalisation.scale))
        pooling = self._read_pooling_branch(kernel.shape[1], len(kernel))
        head = ResidualBlock(trunk_normalisation, kernel, pooling, *self._read_block_end(len(kernel), output_count))
        input_count, layers = pooling.matrix.shape[1], []
        if self.version >= 15:
            layers.append(self._read_dense(input_count, len(kernel))._replace(activation=self._read_activation()))
            input_count = len(kernel)
        return head, [*layers, Dense(self._read_matrix(input_count, output_count), np.zeros(output_count))]

    def _read_value_head(self, channel_count: int) -> ValueHead:
        self.read_token()
        self._read_reserved_fields(3, since_version=17)
        kernel = self._read_kernel(channel_count)
        normalisation = self._read_normalisation(len(kernel))
        hidden_layer = self._read_dense(3 * len(kernel))._replace(activation=self._read_activation())
        outcome_layer = self._read_dense(len(hidden_layer.bias), 3)
        score_layer = self._read_dense(len(hidden_layer.bias), 6 if self.version >= 9 else 4)
        ownership_kernel = self._read_kernel(len(kernel), 1)
        return ValueHead(kernel, normalisation, hidden_layer, outcome_layer, score_layer, ownership_kernel)

    def _read_kernel(self, input_count: int, output_count: int | None = None, sizes: tuple[int, ...] = (1, 3)) -> Array:
        self.read_token()
        height, width = self.read_integer(), self.read_integer()
        shape = height, width, self._read_dimension(input_count), self._read_channel_count(output_count)
        dilation = self.read_integer(), self.read_integer()
        if height != width or width not in sizes or dilation != (1, 1):
            raise _UnsupportedModelError(f"it has a {height}x{width} convolution with dilation {max(dilation)}")
        return self.read_array(*shape).transpose(3, 2, 0, 1)

    def _read_matrix(self, input_count: int, output_count: int | None = None) -> Array:
        self.read_token()
        return self.read_array(self._read_dimension(input_count), self._read_channel_count(output_count)).T

    def _read_dense(self, input_count: int, output_count: int | None = None) -> Dense:
        weight = self._read_matrix(input_count, output_count)
        self.read_token()
        return Dense(weight, self.read_array(self._read_dimension(len(weight))))

    def _read_normalisation(self, channel_count: int) -> Normalisation:
        self.read_token()
        self._read_dimension(channel_count)
        epsilon, has_scale, has_shift = self.read_array(1).item(), self.read_integer(), self.read_integer()
        mean, variance = self.read_array(channel_count), self.read_array(channel_count).astype(np.float64) + epsilon
        if variance.min() <= 0:
            raise ValueError("a normalisation layer's variance is not positive")
        scale = (self.read_array(channel_count) if has_scale else 1) / np.sqrt(variance)
        shift = (self.read_array(channel_count) if has_shift else 0) - mean * scale
        return Normalisation(scale, shift, self._read_activation())

    def _read_activation(self) -> str:
        self.read_token()
        name = self.read_token() if self.version >= 11 else "ACTIVATION_RELU"
        if name not in _ACTIVATIONS:
            raise _UnsupportedModelError(f"it has the activation {name[:40]!a}; expected ReLU, Mish or SiLU")
        return _ACTIVATIONS[name]

    def _read_dimension(self, expected: int | None = None) -> int:
        dimension = self.read_integer()
        if not dimension or expected not in (None, dimension):
            raise ValueError(f"a layer has dimension {dimension}; expected {expected or 'at least 1'}")
        return dimension

    def _read_channel_count(self, expected: int | None) -> int:
        if (count := self._read_dimension(expected)) > MAX_CHANNELS:
            raise _UnsupportedModelError(f"a layer has {count} channels; the limit is {MAX_CHANNELS}")
        return count

    def _read_reserved_fields(self, count: int, since_version: int) -> None:
        if self.version >= since_version and any(self.read_integer() for _ in range(count)):
            raise _UnsupportedModelError("it sets an option of a later KataGo release")
