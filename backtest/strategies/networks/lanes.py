"""A numba type for LANES floats that stay in vector registers, with +, - and *.

Numba vectorises loops over memory, but keeps no running sums of vectors in registers, which small matrix
products need. LLVM maps this type to whatever vectors the processor has. Arrays are float32 and C-contiguous,
an index is a tuple, and nothing checks bounds.

It earns its upkeep on daily windows: with `Passes` in its place, a run of `dnn-fm` takes about a fifth longer, and one
of `sdnn-fm` two fifths.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 64
PARTIAL_SUMS = 16  # the floats in one cache line

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSE = ("contract",)  # a product and a sum may be one instruction
_FLOAT_BYTES = 4

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as an argument


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, length: int = LANES) -> Any:
    """Of `length` floats, from the first two arguments: an array and an index."""
    array_type, index_type = signature.args[:2]
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    array = context.make_array(array_type)(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, ir.VectorType(ir.FloatType(), length).as_pointer())


def _pick(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=_FLOAT_BYTES)

    return _lanes(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=_FLOAT_BYTES)

    return types.void(array, index, _lanes), emit


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0)), [0] * LANES)

    return _lanes(types.float32), emit


@intrinsic
def where_positive(_: Any, gate: Any, values: Any) -> Any:
    """`values` where `gate` is positive, and zero elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = _VECTOR(None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zeros), arguments[1], zeros)

    return _lanes(_lanes, _lanes), emit


@intrinsic
def add_products(_: Any, array: Any, index: Any, left: Any, right: Any) -> Any:
    """Spread the dot product of `left` and `right` over the PARTIAL_SUMS running sums at the index."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, PARTIAL_SUMS)
        sums = builder.load(address, align=_FLOAT_BYTES)
        for start in range(0, LANES, PARTIAL_SUMS):
            parts = (_pick(builder, whole, list(range(start, start + PARTIAL_SUMS))) for whole in arguments[2:])
            sums = builder.fadd(sums, builder.fmul(*parts, flags=_FUSE), flags=_FUSE)
        builder.store(sums, address, align=_FLOAT_BYTES)

    return types.void(array, index, _lanes, _lanes), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FUSE)

        return _lanes(_lanes, _lanes), emit

    @overload(operation)
    def on_lanes(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
