"""The vectorized kernel that evaluates every forest.

A block of 64 rows traverses the trees together as a bit mask, so a split costs one vector comparison however many rows
reach it, and a branch that no row takes is skipped. The traversal is breadth-first over all trees and has no
data-dependent jump, so the processor can overlap many splits. Leaf values are integers, so their sum is exact and
independent of the order and of the batch.

The vector operations are target-independent LLVM IR, which LLVM lowers to the instructions that the processor supports.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from ..arrays import Floats, Floats32
from ..jit import cgutils, compile_kernel, intrinsic

LANE_COUNT = 64
NARROW_LANE_COUNT = 16  # a block with at most this many rows compares only this many lanes
CACHE_LINE_BYTES = 64
LEFT, RIGHT = 0, 1
# Each child is the index of another split if `is_split` is set, or a leaf value if `is_leaf` is set. A leaf whose
# value is 0 has neither flag, because it does not affect the sum.
SPLIT_DTYPE = np.dtype(
    [
        ("block_offset", np.uint32),  # the index of the feature's first lane in a block
        ("threshold", np.float32),
        ("child", np.int32, 2),
        ("is_split", np.uint8, 2),
        ("is_leaf", np.uint8, 2),
    ]
)


def _emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lane_count: int) -> Any:
    """Emit a pointer to the vector of `lane_count` elements that starts at `array[offset]`."""
    data_pointer = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_data_type(array_type.dtype), lane_count)
    return builder.bitcast(builder.gep(data_pointer, [offset]), vector_type.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any, lane_count: int) -> Any:
    """Emit a vector that holds `scalar` in each of its `lane_count` lanes."""
    undefined = ir.Constant(ir.VectorType(scalar.type, lane_count), ir.Undefined)
    vector = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, undefined, ir.Constant(ir.VectorType(ir.IntType(32), lane_count), None))


def _build_comparison(lane_count: int) -> Any:
    """Build an intrinsic that compares `lane_count` values with a threshold."""

    @intrinsic
    def compare_lanes(_typing_context: Any, block: Any, offset: Any, threshold: Any) -> Any:
        """Return a mask in which bit i is set if `block[offset + i] <= threshold`."""

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = _emit_vector_pointer(context, builder, signature.args[0], arguments[0], arguments[1], lane_count)
            lanes = builder.load(pointer, align=4)
            bits = builder.fcmp_ordered("<=", lanes, _emit_broadcast(builder, arguments[2], lane_count))
            return builder.zext(builder.bitcast(bits, ir.IntType(lane_count)), ir.IntType(64))

        return types.uint64(block, types.uint64, types.float32), generate_code

    return compare_lanes


_compare_all_lanes = _build_comparison(LANE_COUNT)
_compare_narrow_lanes = _build_comparison(NARROW_LANE_COUNT)


@intrinsic
def _sum_masked_values(_typing_context: Any, lane_sums: Any, values: Any, masks: Any, value_count: Any) -> Any:
    """Set `lane_sums[i]` to the sum of those of the first `value_count` `values` whose entry in `masks` has bit i."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (1, 2)]
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), None)
        accumulator = cgutils.alloca_once_value(builder, zeros)  # LLVM promotes this to registers
        with cgutils.for_range(builder, arguments[3]) as loop:
            value, mask = (builder.load(builder.gep(pointer, [loop.index])) for pointer in pointers)
            lane_mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANE_COUNT))
            addend = builder.select(lane_mask, _emit_broadcast(builder, value, LANE_COUNT), zeros)
            builder.store(builder.add(builder.load(accumulator), addend), accumulator)
        output = _emit_vector_pointer(context, builder, signature.args[0], arguments[0], ir.IntType(64)(0), LANE_COUNT)
        builder.store(builder.load(accumulator), output, align=4)

    return types.void(lane_sums, values, masks, types.uint64), generate_code


@compile_kernel
def sum_forest_leaves(
    rows: Floats32, splits: NDArray[Any], tree_count: int, used_columns: NDArray[np.uint32], leaf_scale: float
) -> Floats:
    """Return, for each of `rows`, the sum of the leaf values that it reaches, divided by `leaf_scale`.

    `splits` is an array of `SPLIT_DTYPE` whose first `tree_count` entries are the roots. `used_columns` lists the
    columns that the splits read, in their order within a block. No index is bounds-checked.
    """
    sums = np.empty(len(rows))
    # The block is aligned to a cache line. Otherwise, every vector load would straddle two lines.
    buffer = np.zeros((len(used_columns) + 1) * LANE_COUNT, np.float32)
    block = buffer[(-np.int64(buffer.ctypes.data) % CACHE_LINE_BYTES) // 4 :]
    lane_sums = np.empty(LANE_COUNT, np.int32)
    # To avoid a jump, every child is written to both queues, and a queue advances only if it needs that child. Each
    # queue therefore has one extra element.
    queued_splits = np.empty(len(splits) + 1, np.int32)
    queued_masks = np.empty(len(splits) + 1, np.uint64)
    leaf_values = np.empty(len(splits) + tree_count + 1, np.int32)
    leaf_masks = np.empty(len(splits) + tree_count + 1, np.uint64)

    for start in range(0, len(rows), LANE_COUNT):
        row_count = min(LANE_COUNT, len(rows) - start)
        for lane in range(row_count):
            row = rows[start + lane]
            for index in range(len(used_columns)):
                block[np.uint64(index * LANE_COUNT + lane)] = row[used_columns[index]]
        for tree in range(tree_count):
            queued_splits[tree] = tree
            queued_masks[tree] = ~np.uint64(0) >> np.uint64(LANE_COUNT - row_count)

        head, tail, leaf_count = np.uint64(0), np.uint64(tree_count), np.uint64(0)
        while head < tail:
            split = splits[np.uint32(queued_splits[head])]
            split_mask = queued_masks[head]
            head += np.uint64(1)
            if row_count > NARROW_LANE_COUNT:
                left_mask = split_mask & _compare_all_lanes(block, split.block_offset, split.threshold)
            else:
                left_mask = split_mask & _compare_narrow_lanes(block, split.block_offset, split.threshold)
            for side, child_mask in ((LEFT, left_mask), (RIGHT, split_mask ^ left_mask)):
                is_reached = np.uint64(child_mask != 0)
                queued_splits[tail] = leaf_values[leaf_count] = split.child[side]
                queued_masks[tail] = leaf_masks[leaf_count] = child_mask
                tail += is_reached & np.uint64(split.is_split[side])
                leaf_count += is_reached & np.uint64(split.is_leaf[side])

        _sum_masked_values(lane_sums, leaf_values, leaf_masks, leaf_count)
        for lane in range(row_count):
            sums[start + lane] = lane_sums[lane] / leaf_scale
    return sums
