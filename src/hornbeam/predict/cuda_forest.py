"""Scores tables with a forest on a GPU. Each thread takes one row down every tree, in order."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import code_of
from hornbeam.cuda.arrays import copy_out, empty, uploaded
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid
from hornbeam.cuda.kernel import cuda_kernel
from hornbeam.data.cuda_columns import Chunk, chunks_of, value_at
from hornbeam.data.table import Table
from hornbeam.jit.arrays import F64, I64, F64x2, I32x2
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import LEAF
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.packed import PackedForest, category_code, child_of


def add_margins_on_gpu(
    gpu: Gpu,
    predictor: ForestPredictor,
    schema: Schema,
    table: Table,
    margins: NDArray[np.float64],
    trees: NDArray[np.int64] | None,
) -> None:
    """Does what `predictor.add_margins` does, with the same bits."""
    on_device, trees = uploaded(gpu, margins), predictor.all_trees if trees is None else trees
    job = _Traversal(forest=predictor.forest, trees=trees, scales=predictor.scales, margins=on_device)
    for job.chunk in chunks_of(gpu, table, schema):
        if job.codes.shape[1] < job.chunk.n_rows:
            job.codes = empty(gpu, (len(job.forest.features), job.chunk.n_rows), np.int32)
        _traverse.run_over(gpu, job, job.chunk.n_rows)
    copy_out(on_device, margins)


class _Traversal(Struct):
    forest: PackedForest
    trees: I64  # the indices of the trees to use
    scales: F64  # by tree, for its values; empty if all are 1
    chunk: Chunk
    codes: I32x2  # (slot, row of the chunk)
    margins: F64x2  # (output, row of the table)


@cuda_kernel
def _traverse(job: _Traversal) -> None:
    forest, bins = job.forest, job.forest.bins
    for row in across_grid(job.chunk.n_rows):
        for slot in range(len(forest.features)):
            feature = forest.features[slot]
            code = code_of(bins, feature, value_at(job.chunk, feature, row))
            job.codes[slot][row] = (
                category_code(code, bins.counts[feature]) if bins.categorical[feature] else code
            )
        for place in range(len(job.trees)):
            tree, node = forest.trees[job.trees[place]], 0
            steps = forest.steps[tree.first_node :]
            while steps[node].left != LEAF:
                node = child_of(
                    steps[node], job.codes[steps[node].slot][row], forest.sets, tree.categorical != 0
                )
            scale = job.scales[job.trees[place]] if len(job.scales) else 1.0
            for output in range(tree.width):
                value = forest.values[output][tree.first_node + node]
                job.margins[tree.output + output][job.chunk.first_row + row] += scale * value
