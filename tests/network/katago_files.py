"""Writes KataGo model files with random weights."""

import gzip

import numpy as np

ORDINARY, POOLING = "ordinary_block", "gpool_block"
ALL_BLOCKS = (ORDINARY, POOLING, (POOLING, ORDINARY), ORDINARY)  # A tuple is a nested bottleneck block.


def write_random_network(path, **options):
    """Write a model in the format that the suffix of `path` names, and return `path`. See ModelWriter for `options`."""
    path.write_bytes(gzip.compress(ModelWriter(not path.name.endswith(".txt.gz"), **options).serialise(), 1))
    return path


class ModelWriter:
    """The weights keep activations near unit variance. Channel counts differ, so that a mix-up changes a shape."""

    def __init__(
        self,
        is_binary=True,
        version=8,
        blocks=ALL_BLOCKS,
        channels=24,
        stem_size=3,
        activation="RELU",
        shift=0,
        odd_input_scale=1,
        seed=0,
    ):
        """`shift` is added before each activation. `odd_input_scale` multiplies the kernels' odd input channels."""
        self.is_binary, self.version, self.activation = is_binary, version, activation
        self.shift, self.odd_input_scale = shift, odd_input_scale
        self.random, self.parts = np.random.default_rng(seed), []
        self.write_tokens("random-network", version, 22, 19)
        if version >= 13:
            self.write_tokens(21.0, 17.0, 13.0, 23.0, 40.0, 0.25, 150.0)
        self.write_reserved_fields(8, since_version=15)
        self.write_tokens("trunk", len(blocks), *[channels] * 5)
        self.write_reserved_fields(6, since_version=15)
        self.write_convolution(22, channels, stem_size, gain=3)
        self.write_matrix(19, channels)
        for block in blocks:
            self.write_block(block, channels)
        self.write_normalisation(channels)
        self.write_policy_head(channels)
        self.write_value_head(channels)

    def serialise(self):
        return b"\n".join([*self.parts, b""])

    def write_block(self, block, channels):
        is_nested, hidden_channels = isinstance(block, tuple), channels - 5
        self.write_tokens(*(["nested_bottleneck_block", "block", len(block)] if is_nested else [block, "block"]))
        self.write_normalisation(channels)
        self.write_convolution(channels, hidden_channels, 1 if is_nested else 3)
        if block == POOLING:
            self.write_pooling_branch(channels, hidden_channels, 3)
        for inner_block in block if is_nested else ():
            self.write_block(inner_block, hidden_channels)
        self.write_normalisation(hidden_channels)
        self.write_convolution(hidden_channels, channels, 1 if is_nested else 3)

    def write_pooling_branch(self, input_count, output_count, kernel_size):
        self.write_convolution(input_count, 7, kernel_size)
        self.write_normalisation(7)
        self.write_matrix(3 * 7, output_count, gain=0.3)

    def write_policy_head(self, channels):
        output_count = 1 if self.version < 12 else 4 if self.version == 16 else 2
        self.write_tokens("policy_head", *([output_count, 0, 0, 0] if self.version >= 17 else []))
        self.write_convolution(channels, 18, 1)
        self.write_pooling_branch(channels, 18, 1)
        self.write_normalisation(18)
        self.write_convolution(18, output_count, 1)
        if self.version >= 15:
            self.write_dense(3 * 7, 18)
            self.write_activation()
        self.write_matrix(18 if self.version >= 15 else 3 * 7, output_count, gain=0.3)

    def write_value_head(self, channels):
        self.write_tokens("value_head")
        self.write_reserved_fields(3, since_version=17)
        self.write_convolution(channels, 10, 1)
        self.write_normalisation(10)
        self.write_dense(3 * 10, 20)
        self.write_activation()
        self.write_dense(20, 3)
        self.write_dense(20, 6 if self.version >= 9 else 4)
        self.write_convolution(10, 1, 1, gain=0.5)

    def write_convolution(self, input_count, output_count, size, gain=1):
        self.write_tokens("convolution", size, size, input_count, output_count, 1, 1)
        weights = self.draw_weights(size * size * input_count, output_count, gain).reshape(
            -1, input_count, output_count
        )
        weights[:, 1::2] *= self.odd_input_scale
        self.write_array(weights.ravel())

    def write_matrix(self, input_count, output_count, gain=1):
        self.write_tokens("matrix", input_count, output_count)
        self.write_weights(input_count, output_count, gain)

    def write_dense(self, input_count, output_count):
        self.write_matrix(input_count, output_count)
        self.write_tokens("bias", output_count)
        self.write_weights(1, output_count, 0.3)

    def write_normalisation(self, channels):
        has_scale, has_shift = (self.random.random(2) < [0.7, 1 if self.shift else 0.7]).astype(int)
        self.write_tokens("normalisation", channels, 0.1, has_scale, has_shift)
        self.write_weights(1, channels, 0.3)
        self.write_array(self.random.uniform(0.5, 2, channels))
        if has_scale:
            self.write_weights(1, channels, 1)
        if has_shift:
            self.write_array(self.draw_weights(1, channels, 0.3) + self.shift)
        self.write_activation()

    def write_activation(self):
        self.write_tokens("activation", *([f"ACTIVATION_{self.activation}"] if self.version >= 11 else []))

    def write_reserved_fields(self, count, since_version):
        self.write_tokens(*[0] * count * (self.version >= since_version))

    def write_weights(self, input_count, output_count, gain):
        self.write_array(self.draw_weights(input_count, output_count, gain))

    def draw_weights(self, input_count, output_count, gain):
        return self.random.normal(0, gain / input_count**0.5, input_count * output_count)

    def write_array(self, values):
        values = values.astype("<f4")
        self.parts.append(b"@BIN@" + values.tobytes() if self.is_binary else " ".join(map(str, values)).encode())

    def write_tokens(self, *tokens):
        self.parts += [str(token).encode() for token in tokens]
