"""Contractions on a CPU: a tile of sums stays in vector registers for the whole depth."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Point, offset, tile_count, tile_points, widest
from delegate.compiler.codegen.source import ZERO, Index, flattened
from delegate.compiler.codegen.writer import Routine, Writer
from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.kernels.distribution import shared_axes, worker_tiles
from delegate.compiler.kernels.gemm import Product
from delegate.compiler.kernels.tuned import picked
from delegate.compiler.target import Choice, Target

_MOST_ROWS = 9
"""More rows than this are more streams than the first-level cache can hold apart."""
_MOST_VECTORS = 8


def candidates(step: Step, core: Contraction, target: Target) -> list[Choice]:
    return _ranked(Product(step, core, target), target, len(step.epilogue()))


def generate(step: Step, core: Contraction, target: Target, choice: Choice | None) -> Routine:
    product, writer, epilogue = Product(step, core, target), Writer(step, target), len(step.epilogue())
    columns_first, *blocks = picked(_ranked(product, target, epilogue), choice)
    cycles = _set_tile(product, target, epilogue, blocks)
    order = [product.group, *product.rows]
    order.insert(1 if columns_first else len(order), product.columns)
    with worker_tiles(writer, order) as tiles:
        tile = {axis: tiles[axis] for axis in (product.group, *product.rows, product.columns)}
        writer.finish_tile(tile, _sums(writer, product, tile, order[1] is product.columns and target.shares_memory))
    rows, columns = math.prod(axis.block for axis in product.rows), product.columns
    outer = "columns" if order[1] is columns else "rows"
    schedule = (
        f"{rows} rows x {columns.block} vectors of {columns.lanes}, {product.words} words deep, {outer} outermost"
    )
    return writer.for_workers("contraction", schedule, shared_axes(order, target.workers), cycles)


def _ranked(product: Product, target: Target, epilogue: int) -> list[Choice]:
    """Each says whether the columns are outermost, then gives blocks for the last two row axes and the columns."""
    columns = product.columns
    columns.lanes = widest(columns.size, target.lanes)
    limits = [min(axis.size, _MOST_ROWS) for axis in product.rows[-2:]] + [min(columns.tiles, _MOST_VECTORS)]

    def fits(blocks: tuple[int, ...]) -> bool:
        rows, vectors = math.prod(blocks[:-1]), blocks[-1]
        # Beside the sums and the weights there is an input, and for integers a product that is not yet added.
        spare = 1 if product.dtype.kind == "f" else 2
        return rows <= _MOST_ROWS and rows * vectors + vectors + spare <= target.registers

    every = filter(fits, itertools.product(*(range(1, limit + 1) for limit in limits)))
    best, *others = sorted(every, key=functools.partial(_set_tile, product, target, epilogue))
    order = int(_prefers_columns_first(product, target))
    return [(order, *best), (1 - order, *best), *((order, *blocks) for blocks in others)]


def _set_tile(product: Product, target: Target, epilogue: int, blocks: Sequence[int]) -> float:
    """Returns the cycles that the product takes with these blocks."""
    for axis, block in zip([*product.rows[-2:], product.columns], blocks, strict=True):
        axis.block = block
    rows, vectors = math.prod(blocks[:-1]), blocks[-1]
    # Two multiplications start in each cycle and take four. Weights come from further away than inputs.
    step = max(rows * vectors / 2, 4, (rows + 3 * vectors) / 2) + (rows + 6 * vectors) / 16 + 0.25
    tiles = tile_count([product.group, *product.rows, product.columns])
    rounds = -(-tiles // target.workers) * target.workers
    return rounds * (product.words * step + rows * vectors * (1 + epilogue / 4) + 10)


def _prefers_columns_first(product: Product, target: Target) -> bool:
    """The inner loops sweep their factor again and again, so it had better be the one that stays in the cache."""
    weights = product.right.size // product.group.size * product.right.dtype.itemsize
    inputs = min(product.left.size * product.left.dtype.itemsize, product.left.buffer.nbytes) // product.group.size
    outputs = math.prod(axis.size for axis in (*product.rows, product.columns)) * product.left.dtype.itemsize
    return weights > min(inputs + outputs, target.cache_bytes // 2)


def _sums(writer: Writer, product: Product, tile: Point, streams: bool) -> list[Vector]:
    source, columns = writer.source, product.columns
    rows = tile_points(source, {axis: tile[axis] for axis in tile if axis is not columns})
    sums = [[product.new_sum(writer) for _ in range(columns.block)] for _ in rows]
    with source.loops([axis.tiles for axis in product.depth], "word", "nounroll") as words:
        (depth,) = tile_points(source, dict(zip(product.depth, words, strict=True)))
        weights = [_weights(writer, product, tile, words, depth, vector) for vector in range(columns.block)]
        if product.right.is_constant and streams and tile_count(product.rows) > 1:
            _prefetch(writer, product, tile, words)
        for row, totals in zip(rows, sums, strict=True):
            left = product.left_word(writer, row | depth)
            for total, right in zip(totals, weights, strict=True):
                product.accumulate(writer, total, left, right)
    return list(itertools.chain(*sums))


def _weights(writer: Writer, product: Product, tile: Point, words: list[Index], depth: Point, vector: int) -> Vector:
    columns, group = product.columns, tile[product.group]
    if not product.right.is_constant:
        point = {product.group: group, columns: columns.position(writer.source, tile[columns], ZERO + vector)}
        return product.right_words(writer, product.right, offset(product.right, point | depth))
    packed = product.packed(columns.block, product.words)
    word = flattened(words, [axis.tiles for axis in product.depth])
    at = flattened([group, tile[columns], word, ZERO + vector], packed.shape)
    return product.right_words(writer, packed, at)


def _prefetch(writer: Writer, product: Product, tile: Point, words: list[Index]) -> None:
    """The next panel of weights arrives bit by bit during the sweep over the rows, and not all in its first tile."""
    packed, sweep = product.packed(product.columns.block, product.words), [*product.rows, *product.depth]
    step = flattened([tile[axis] for axis in product.rows] + words, [axis.tiles for axis in sweep])
    pace, line = -(-math.prod(packed.shape[2:]) // tile_count(sweep)), 64 // packed.dtype.itemsize
    at = flattened([tile[product.group], tile[product.columns] + 1], packed.shape) + step * pace
    for ahead in range(0, pace, line):
        writer.source.line(f"__builtin_prefetch(&{writer.memory(packed, at + ahead, packed.dtype)}, 0, 2);")
