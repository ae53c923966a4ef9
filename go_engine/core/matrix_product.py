"""The matrix product of int16 values that convolutions use, for one block of BLOCK_CHANNELS outputs at a time.

Only the multiplication of int16 pairs names an instruction, because LLVM does not derive pmaddwd from generic code.
With VNNI, LLVM fuses it with the following addition.

With AVX2 and no VNNI, the multiplier ports limit the speed, so Winograd's inner product replaces half of the
multiplications with additions: x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1. The sums of x0 x1 and w0 w1, called
corrections, are computed once for each row of inputs and once for each output. The result is exact modulo 2**32.
The corrections cost more than the identity saves for as few inputs as the bundled networks have. Their workspace has
None in place of that array, which selects the plain product at compile time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from go_engine.core.arrays import Array
from go_engine.core.jit import inline_kernel
from go_engine.core.simd import (
    BLOCK_CHANNELS,
    FEATURES,
    FLOATS,
    INT16,
    INT32,
    INTEGERS,
    LANES,
    PAIR_INSTRUCTION,
    VECTOR_EXTENSION,
    emit_broadcast,
    emit_pointer,
    emit_shuffle,
)

# An input plus a weight fits an int16, with a margin for float32 rounding, and every sum of products fits an int32.
MAX_INPUT, MAX_WEIGHT = 28_700, 4_000
MAX_WEIGHT_SUM = 2**31 // (2**15 - MAX_WEIGHT)  # of the absolute weights of one output

HOST_BENEFITS_FROM_IDENTITY = VECTOR_EXTENSION == "AVX2" and "+avxvnni" not in FEATURES.split(",")
BLOCK_ROWS = 9 if LANES == BLOCK_CHANNELS else 5  # the rows of a product whose sums stay in registers
_IDENTITY_BLOCK_ROWS = 4  # The identity needs more registers for its operands.
HEADER_DEPTH = 2  # With the identity, a matrix's corrections are as long as the weights of this many inputs.
_PAIR_COUNT = BLOCK_CHANNELS // 2  # in a channel block. The identity combines each pair with the one half a block on.
_LINE_LENGTH = 2 * BLOCK_CHANNELS  # the int16 values of a cache line: one pair of weights for each output
_PREFETCHED_LINES = 4 if LANES == BLOCK_CHANNELS else 2  # per channel block, so that 16 rows request a whole matrix
_PREFETCH_DISTANCE = 2  # in matrices


def pack_matrices(weights: Array, uses_identity: bool) -> Array:
    """Convert int16 [block, BLOCK_CHANNELS, element, input] to flat matrices [block, element, line, BLOCK_CHANNELS, 2].

    Each line holds a pair of inputs. With `uses_identity`, they follow a line of each output's negated correction.
    """
    lines = np.ascontiguousarray(weights).view(np.int32)
    if uses_identity:
        halves = weights.reshape(*weights.shape[:3], -1, 2, BLOCK_CHANNELS // 2)
        products = np.multiply(halves[..., 0, :], halves[..., 1, :], dtype=np.int32).reshape(lines.shape)
        lines = np.concatenate([-products.sum(3, np.int32, keepdims=True), lines], 3)
    return lines.transpose(0, 2, 3, 1).ravel().view(np.int16)


def _emit_multiply_add(builder: Any, total: Any, left: Any, right: Any) -> Any:
    """Multiply two registers of int16 values, and add each pair of adjacent products to a lane of `total`."""
    if not PAIR_INSTRUCTION:
        wide = ir.VectorType(INT32, left.type.count)
        products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
        even, odd = (emit_shuffle(builder, products, list(range(first, wide.count, 2))) for first in (0, 1))
        return builder.add(total, builder.add(even, odd))
    instruction = PAIR_INSTRUCTION if total.type.count == LANES else "llvm.x86.sse2.pmadd.wd"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(total.type, [left.type] * 2), instruction)
    total = builder.add(total, builder.call(function, [left, right]))
    # Without this empty statement, LLVM reorders the additions of an unrolled loop and spills the sums to the stack.
    return builder.asm(ir.FunctionType(total.type, [total.type]), "", "=v,0", [total], side_effect=True)


class _ArrayEmitter:
    """Emits accesses to one array argument of an intrinsic, at `offset` plus a constant displacement."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> None:
        self.context, self.builder, self.array_type, self.array = context, builder, array_type, array
        self.offset = offset

    def advance(self, count: Any, stride: Any) -> "_ArrayEmitter":
        stride = count.type(stride) if isinstance(stride, int) else stride
        offset = self.builder.add(self.offset, self.builder.mul(count, stride))
        return _ArrayEmitter(self.context, self.builder, self.array_type, self.array, offset)

    def load(self, displacement: int, value_type: Any) -> Any:
        return self.builder.load(self._get_pointer(displacement, value_type), align=2)

    def store(self, displacement: int, value: Any) -> None:
        self.builder.store(value, self._get_pointer(displacement, value.type), align=4)

    def prefetch(self, displacement: int) -> None:
        """The address may lie beyond the array."""
        builder, data = (
            self.builder,
            self.context.make_array(self.array_type)(self.context, self.builder, self.array).data,
        )
        address = builder.gep(data, [builder.add(self.offset, self.offset.type(displacement))])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        is_write, locality, is_data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), is_write, locality, is_data])

    def _get_pointer(self, displacement: int, pointee: Any) -> Any:
        offset = self.builder.add(self.offset, self.offset.type(displacement))
        return emit_pointer(self.context, self.builder, self.array_type, self.array, offset, pointee)


def _create_emitters(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> list[_ArrayEmitter]:
    """The first `count` pairs of `arguments` are each an array and an offset."""
    return [
        _ArrayEmitter(context, builder, signature.args[index], arguments[index], arguments[index + 1])
        for index in range(0, 2 * count, 2)
    ]


@intrinsic
def _store_row_corrections(
    _: Any, inputs: Any, input_offset: Any, corrections: Any, correction_offset: Any, stride: Any, block_count: Any
) -> Any:
    """Store the corrections of four rows of `inputs`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = _create_emitters(context, builder, signature, arguments, 2)
        half_type, sum_type = ir.VectorType(INT16, BLOCK_CHANNELS // 2), ir.VectorType(INT32, 4)
        sums = [cgutils.alloca_once_value(builder, sum_type(None)) for _ in range(4)]
        with cgutils.for_range(builder, arguments[5]) as block:
            rows = source.advance(block.index, arguments[4])
            for row, total in enumerate(sums):
                halves = (rows.load(row * BLOCK_CHANNELS + half * half_type.count, half_type) for half in range(2))
                builder.store(_emit_multiply_add(builder, builder.load(total), *halves), total)

        def add_adjacent_lanes(left: Any, right: Any) -> Any:
            masks = sum_type([0, 2, 4, 6]), sum_type([1, 3, 5, 7])
            return builder.add(*(builder.shuffle_vector(left, right, mask) for mask in masks))

        first, second, third, fourth = map(builder.load, sums)
        target.store(0, add_adjacent_lanes(add_adjacent_lanes(first, second), add_adjacent_lanes(third, fourth)))

    return types.void(inputs, types.intp, corrections, types.intp, types.intp, types.intp), generate_code


def _emit_pair_products(
    builder: Any, sums: dict[tuple[int, int], Any], inputs: Any, weights: Any, uses_identity: bool
) -> None:
    """Add the products of one pair of inputs to `sums`, or those of the two pairs that the identity combines."""
    pair_type = ir.VectorType(INT16, 2 * LANES)
    pairs = (0, _PAIR_COUNT // 2) if uses_identity else (0,)
    rows, parts = (sorted(set(indices)) for indices in zip(*sums, strict=True))
    columns = {part: [weights.load(pair * _LINE_LENGTH + 2 * part, pair_type) for pair in pairs] for part in parts}
    for row in rows:
        scalars = (inputs.load(row * BLOCK_CHANNELS + 2 * pair, INT32) for pair in pairs)
        values = [builder.bitcast(emit_broadcast(builder, scalar, LANES), pair_type) for scalar in scalars]
        for part, column in columns.items():
            factors = map(builder.add, values, column[::-1]) if uses_identity else values + column
            builder.store(_emit_multiply_add(builder, builder.load(sums[row, part]), *factors), sums[row, part])


def _define_block_product(plain_row_count: int, identity_row_count: int) -> Any:
    @intrinsic
    def multiply_block(
        _: Any,
        inputs: Any,
        input_offset: Any,
        weights: Any,
        weight_offset: Any,
        corrections: Any,
        correction_offset: Any,
        products: Any,
        product_offset: Any,
        sizes: Any,
    ) -> Any:
        """Multiply a block of rows of inputs by one matrix, and store float32 products [row, BLOCK_CHANNELS].

        `sizes` is the inputs' stride, their count of channel blocks, and the distance to the weights to prefetch.
        """
        uses_identity = corrections != types.none

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            source, matrix, row_corrections, target = _create_emitters(context, builder, signature, arguments, 4)
            stride, block_count, prefetch_distance = cgutils.unpack_tuple(builder, arguments[8])
            index_type, sums = block_count.type, {}
            for row in range(identity_row_count if uses_identity else plain_row_count):
                for part in range(0, BLOCK_CHANNELS, LANES):
                    total = INTEGERS(None)
                    if uses_identity:
                        row_correction = emit_broadcast(builder, row_corrections.load(row, INT32), LANES)
                        total = builder.sub(matrix.load(2 * part, INTEGERS), row_correction)
                    sums[row, part] = cgutils.alloca_once_value(builder, total)
            pair_lines = matrix.advance(index_type(int(uses_identity)), _LINE_LENGTH)
            later_lines = matrix.advance(prefetch_distance, 1)
            with cgutils.for_range(builder, block_count) as block:
                rows = source.advance(block.index, stride)
                lines = pair_lines.advance(block.index, _PAIR_COUNT * _LINE_LENGTH)
                # Requests are spread over this loop, because a burst of them stalls it for a memory access's latency.
                for line in range(_PREFETCHED_LINES):
                    later_lines.advance(block.index, _PREFETCHED_LINES * _LINE_LENGTH).prefetch(line * _LINE_LENGTH)
                with cgutils.for_range(builder, index_type(_PAIR_COUNT // (1 + uses_identity))) as pair:
                    _emit_pair_products(
                        builder,
                        sums,
                        rows.advance(pair.index, 2),
                        lines.advance(pair.index, _LINE_LENGTH),
                        uses_identity,
                    )
            for (row, part), total in sums.items():
                target.store(row * BLOCK_CHANNELS + part, builder.sitofp(builder.load(total), FLOATS))

        parameters = (each for array in (inputs, weights, corrections, products) for each in (array, types.intp))
        return types.void(*parameters, sizes), generate_code

    return multiply_block


_multiply_full_block = _define_block_product(BLOCK_ROWS, _IDENTITY_BLOCK_ROWS)
_multiply_short_block = _define_block_product(BLOCK_ROWS - 1, _IDENTITY_BLOCK_ROWS - 1)
_multiply_single_row = _define_block_product(1, 1)


@inline_kernel
def multiply_rows(
    arrays: tuple[Array, Array, Array],
    corrections: Array | None,
    offset: int,
    first_row: int,
    row_count: int,
    rows_per_block: int,
    block_count: int,
    has_corrections: bool,
) -> int:
    """Multiply `row_count` rows by the matrix at `offset` in the weights, and return the offset of the next matrix.

    `arrays` is the inputs, the weights and the products. `first_row` indexes the products and the corrections, and up
    to BLOCK_ROWS further rows of both may be written. The inputs start at row `first_row * block_count`, and are
    `block_count` blocks [rows_per_block, BLOCK_CHANNELS].
    """
    inputs, weights, products = arrays
    start, stride = first_row * block_count * BLOCK_CHANNELS, rows_per_block * BLOCK_CHANNELS
    block_rows, matrix_length = BLOCK_ROWS, block_count * _PAIR_COUNT * _LINE_LENGTH
    if corrections is not None:
        block_rows, matrix_length = _IDENTITY_BLOCK_ROWS, matrix_length + _LINE_LENGTH
        for row in range(0, 0 if has_corrections else row_count, 4):
            source = start + row * BLOCK_CHANNELS
            _store_row_corrections(inputs, source, corrections, first_row + row, stride, block_count)
    # A network's weights exceed the level 2 cache, so each block of rows requests a part of a later matrix.
    distance, max_distance, row = _PREFETCH_DISTANCE * matrix_length, (_PREFETCH_DISTANCE + 1) * matrix_length, 0
    while row < row_count:
        source, index, remaining_count = start + row * BLOCK_CHANNELS, first_row + row, row_count - row
        target, sizes = index * BLOCK_CHANNELS, (stride, block_count, distance)
        if remaining_count <= 2:
            _multiply_single_row(inputs, source, weights, offset, corrections, index, products, target, sizes)
            row += 1
        elif remaining_count % block_rows and remaining_count != block_rows + 1:
            _multiply_short_block(inputs, source, weights, offset, corrections, index, products, target, sizes)
            row += block_rows - 1
        else:
            _multiply_full_block(inputs, source, weights, offset, corrections, index, products, target, sizes)
            row += block_rows
        distance = min(distance + block_count * _PREFETCHED_LINES * _LINE_LENGTH, max_distance)
    return offset + matrix_length
