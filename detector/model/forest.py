"""A forest whose output is a sum of leaf values, which represents bagged, boosted and isolation forests."""

import io
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Floats32, Integers
from .forest_kernel import LANE_COUNT, SPLIT_DTYPE, sum_forest_leaves

LEAF = -1
# A row takes the left branch if its feature is at most the threshold. `left` and `right` are node indices, and are
# greater than the index of the node itself.
NODE_DTYPE = np.dtype([("feature", "<i4"), ("threshold", "<f4"), ("left", "<i4"), ("right", "<i4"), ("value", "<f8")])


class Forest:
    """Trees stored consecutively in `nodes`, an array of `NODE_DTYPE` in which a leaf has the feature `LEAF`.

    Leaf values are rounded to as many decimals as a 32-bit integer sum allows: nine if the sum stays within ±2. The
    fixed-point scale is a power of ten, so 25 votes of 0.01 sum to exactly 0.25.

    The constructor raises `ValueError` if `nodes` is not a sequence of valid trees.
    """

    def __init__(self, nodes: NDArray[Any]) -> None:
        self.nodes = nodes
        self.roots = _find_roots(nodes)
        is_split = nodes["feature"] != LEAF
        leaf_values = np.where(is_split, 0.0, nodes["value"])
        max_absolute_sum = np.maximum.reduceat(np.abs(leaf_values), self.roots).sum()
        self._leaf_scale = 10.0 ** math.floor(math.log10(2e9 / max(max_absolute_sum, 1e-3)))
        scaled_leaves = np.rint(leaf_values * self._leaf_scale).astype(np.int32)

        # The kernel requires the roots first. A single-leaf tree becomes a split with that leaf as both children.
        is_non_root_split = is_split.copy()
        is_non_root_split[self.roots] = False
        split_nodes = np.concatenate([self.roots, np.flatnonzero(is_non_root_split)])
        split_indices = np.zeros(len(nodes), np.int32)
        split_indices[split_nodes] = np.arange(len(split_nodes))
        children = np.stack(
            [np.where(is_split[split_nodes], nodes[side][split_nodes], split_nodes) for side in ("left", "right")], 1
        )
        used_columns, block_indices = np.unique(nodes["feature"][split_nodes].clip(0), return_inverse=True)
        self._used_columns = used_columns.astype(np.uint32)
        self._splits = np.zeros(len(split_nodes), SPLIT_DTYPE)
        self._splits["block_offset"] = block_indices * LANE_COUNT
        self._splits["threshold"] = nodes["threshold"][split_nodes]
        self._splits["child"] = np.where(is_split[children], split_indices[children], scaled_leaves[children])
        self._splits["is_split"] = is_split[children]
        self._splits["is_leaf"] = scaled_leaves[children] != 0
        self.feature_count = int(used_columns[-1]) + 1

    def sum_leaves(self, features: Floats32) -> Floats:
        """Return the sum of the leaves that each row of `features` reaches.

        Raise `ValueError` if `features` has fewer than `feature_count` columns.
        """
        if (column_count := features.shape[1]) < self.feature_count:
            raise ValueError(f"the forest reads {self.feature_count} features, but `features` has {column_count}")
        rows = np.ascontiguousarray(features, np.float32)
        return sum_forest_leaves(rows, self._splits, len(self.roots), self._used_columns, self._leaf_scale)

    def to_bytes(self) -> bytes:
        """Serialize the nodes in the NPY format."""
        buffer = io.BytesIO()
        np.save(buffer, self.nodes, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, npy_bytes: bytes) -> Self:
        """Deserialize `npy_bytes`, the output of `to_bytes`."""
        return cls(np.load(io.BytesIO(npy_bytes), allow_pickle=False))


def _find_roots(nodes: NDArray[Any]) -> Integers:
    """Return the index of each root in `nodes`, and validate the trees because the kernel has no bounds checks."""
    if nodes.dtype != NODE_DTYPE or nodes.ndim != 1 or not len(nodes):
        raise ValueError(
            f"`nodes` must be a non-empty 1-D array of tree nodes, but has shape {nodes.shape} and dtype {nodes.dtype}"
        )
    is_split = nodes["feature"] != LEAF
    parents = np.tile(np.flatnonzero(is_split), 2)
    children = np.concatenate([nodes[side][is_split] for side in ("left", "right")])
    if (children <= parents).any() or (children >= len(nodes)).any():
        raise ValueError("`nodes` has a tree node whose child index is out of range")
    parent_counts = np.bincount(children, minlength=len(nodes))
    tree_ids = np.cumsum(parent_counts == 0)
    if parent_counts.max() > 1 or (tree_ids[children] != tree_ids[parents]).any():
        raise ValueError("`nodes` has a node with several parents, or with a parent in another tree")
    return np.flatnonzero(parent_counts == 0)
