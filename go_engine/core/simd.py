"""Explicit SIMD for kernels: a register of floats, whose width the host's vector extension sets."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from go_engine.core.arrays import Array

type Vector = Any  # LANES float32 values; exists only inside kernels

BLOCK_CHANNELS = 16  # the output channels of a block of a matrix product: one cache line of float32

INT16, INT32 = ir.IntType(16), ir.IntType(32)
_ROUNDING_OFFSET = 1.5 * 2**23  # adding it to a float32 leaves the nearest integer in the low bits
_MAX_EXPONENT = 40.0
_EXP2_COEFFICIENTS = 0.05517167, 0.24261113, 0.69326099, 0.99992807  # the minimax cubic for 2**x on [-0.5, 0.5]

# By CPU feature, best first: the extension's name, its pair multiplication, and the int32 lanes of a register.
_EXTENSIONS = {
    "+avx512vnni": ("AVX-512 with VNNI", "llvm.x86.avx512.pmaddw.d.512", 16),
    "+avx512bw": ("AVX-512", "llvm.x86.avx512.pmaddw.d.512", 16),
    "+avx2": ("AVX2", "llvm.x86.avx2.pmadd.wd", 8),
    "+sse2": ("SSE2", "llvm.x86.sse2.pmadd.wd", 4),
    "+neon": ("NEON", None, 4),
}
FEATURES = codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
VECTOR_EXTENSION, PAIR_INSTRUCTION, LANES = next(
    (extension for feature, extension in _EXTENSIONS.items() if feature in FEATURES.split(",")), ("generic", None, 4)
)
FLOATS, INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT32, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, FLOATS))


def emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, pointee: Any) -> Any:
    """Return the address of `array[offset]` as a pointer to `pointee`."""
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, offset, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), pointee.as_pointer())


def emit_shuffle(builder: Any, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(indices))(indices))


def emit_broadcast(builder: Any, value: Any, lane_count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lane_count)(ir.Undefined), value, INT32(0))
    return emit_shuffle(builder, first, [0] * lane_count)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_broadcast(builder, context.cast(builder, arguments[0], value, types.float32), LANES)

    return _VECTOR(value), generate_code


@intrinsic
def load_vector(_: Any, array: Any, offset: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(emit_pointer(context, builder, array, arguments[0], arguments[1], FLOATS), align=4)

    return _VECTOR(array, types.intp), generate_code


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store into a float32 array, or round into an int16 array. The caller keeps the values within int16."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = arguments[2]
        if array.dtype == types.int16:
            values = builder.fadd(values, FLOATS([_ROUNDING_OFFSET] * LANES), flags=["contract"])
            values = builder.trunc(builder.bitcast(values, INTEGERS), ir.VectorType(INT16, LANES))
        builder.store(values, emit_pointer(context, builder, array, arguments[0], arguments[1], values.type), align=2)

    return types.void(array, types.intp, _VECTOR), generate_code


@intrinsic
def take_maximum(_: Any, left: Any, right: Any) -> Any:
    return _VECTOR(left, right), lambda _, builder, __, operands: _emit_maximum(builder, *operands)


@intrinsic
def exponentiate(_: Any, vector: Any) -> Any:
    """Return e**x with a relative error under 1e-4. x is clamped so that the square of the result is a normal float."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def multiply_add(left: Any, right: Any, addend: Any) -> Any:
            return builder.fadd(builder.fmul(left, right, flags=["contract"]), addend, flags=["contract"])

        limit, offset, log2_e = (FLOATS([each] * LANES) for each in (_MAX_EXPONENT, _ROUNDING_OFFSET, 1 / math.log(2)))
        values = _emit_maximum(builder, arguments[0], FLOATS([-_MAX_EXPONENT] * LANES))
        values = builder.select(builder.fcmp_ordered("<", values, limit), values, limit)
        rounded = multiply_add(values, log2_e, offset)
        fraction = multiply_add(values, log2_e, builder.fsub(offset, rounded))
        power, *coefficients = (FLOATS([each] * LANES) for each in _EXP2_COEFFICIENTS)
        for coefficient in coefficients:
            power = multiply_add(power, fraction, coefficient)
        exponent = builder.shl(builder.bitcast(rounded, INTEGERS), INTEGERS([23] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(power, INTEGERS), exponent), FLOATS)

    return _VECTOR(vector), generate_code


@intrinsic
def reduce_maximum(_: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[0]
        for distance in (1 << bit for bit in range(LANES.bit_length() - 1)):
            swapped = emit_shuffle(builder, values, [lane ^ distance for lane in range(LANES)])
            values = _emit_maximum(builder, values, swapped)
        return builder.extract_element(values, INT32(0))

    return types.float32(vector), generate_code


def _register_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(python_operator)(lambda _: lambda left, right: _VECTOR if left == right == _VECTOR else None)
    lower_builtin(python_operator, _VectorType, _VectorType)(generate_code)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def define_strided_load(count: int) -> Any:
    """Return an intrinsic that loads a tuple of `count` vectors, `stride` elements apart."""

    @intrinsic
    def load_vectors(_: Any, array: Any, offset: Any, stride: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values, first, step = arguments
            offsets = (builder.add(first, builder.mul(step, step.type(index))) for index in range(count))
            pointers = (emit_pointer(context, builder, array, values, offset, FLOATS) for offset in offsets)
            return context.make_tuple(
                builder, signature.return_type, [builder.load(each, align=4) for each in pointers]
            )

        return UniTuple(_VECTOR, count)(array, types.intp, types.intp), generate_code

    return load_vectors


def define_linear_map(*matrices: Array) -> Any:
    """Return an intrinsic that multiplies a tuple of vectors by each constant matrix in turn.

    Coefficients of 0 and 1 cost nothing, so sparse factors make a fast transform.
    """

    def emit_row(builder: Any, coefficients: Array, vectors: list[Any]) -> Any:
        total = None
        for index in sorted(coefficients.nonzero()[0], key=lambda index: coefficients[index] != 1):
            term = builder.fmul(vectors[index], FLOATS([float(coefficients[index])] * LANES), flags=["contract"])
            total = term if total is None else builder.fadd(total, term, flags=["contract"])
        return total

    @intrinsic
    def apply_linear_map(_: Any, vectors: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            for matrix in matrices:
                values = [emit_row(builder, row, values) for row in matrix.astype("f4")]
            return context.make_tuple(builder, signature.return_type, values)

        return UniTuple(_VECTOR, len(matrices[-1]))(vectors), generate_code

    return apply_linear_map


def define_nonzero_mask(count: int) -> Any:
    """Return an intrinsic that reads `count` bytes at a flat offset, and returns a bit for each, set if it is not 0."""

    @intrinsic
    def load_nonzero_mask(_: Any, array: Any, offset: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            byte_type = ir.VectorType(ir.IntType(8), count)
            values = builder.load(emit_pointer(context, builder, array, arguments[0], arguments[1], byte_type), align=1)
            bits = builder.icmp_unsigned("!=", values, byte_type(None))
            return builder.zext(builder.bitcast(bits, ir.IntType(count)), ir.IntType(64))

        return types.int64(array, types.intp), generate_code

    return load_nonzero_mask


def _define_elementwise_operation(instruction: str) -> Any:
    """Return an intrinsic that combines two tuples of vectors."""

    @intrinsic
    def apply_elementwise(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(*(cgutils.unpack_tuple(builder, each) for each in arguments), strict=True)
            results = [getattr(builder, instruction)(*pair, flags=["contract"]) for pair in pairs]
            return context.make_tuple(builder, left, results)

        return left(left, right), generate_code

    return apply_elementwise


add_elementwise = _define_elementwise_operation("fadd")
multiply_elementwise = _define_elementwise_operation("fmul")
