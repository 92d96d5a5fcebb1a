"""The ℓ1 solver beside HiGHS and SciPy, its memory, and the planner's local interpolator.

    uv run python benchmarks/weights.py [peers] [memory] [local]

Times are CPU microseconds per query, summed over all cores, unless they are by the clock.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import highspy
import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array

from steadyrl.approximation.local import LocalInterpolator, LocalSettings
from steadyrl.approximation.weights import min_l1_weights

# Features, anchors, and the queries that take us about half a second.
SIZES = [(6, 60, 200_000), (16, 200, 20_000), (32, 500, 3072), (64, 1000, 512)]
# Features, points and queries.
LOCAL_SIZES = [(2, 4000, 200_000), (6, 4000, 100_000), (10, 4000, 30_000), (10, 30_000, 15_000)]


class Timing(NamedTuple):
    wall: float
    cpu: float
    result: object


def timed(solve, queries):
    """Microseconds per query, after a first call that may compile or find a first basis."""
    solve(queries[-1:])
    wall, cpu = time.perf_counter(), time.process_time()
    result = solve(queries)
    scale = 1e6 / len(queries)
    return Timing((time.perf_counter() - wall) * scale, (time.process_time() - cpu) * scale, result)


def warm_highs(anchors):
    """One HiGHS model whose right-hand side changes, so each solve starts from the last basis."""
    matrix = csr_array(np.hstack([anchors.T, -anchors.T]))
    rows, columns = matrix.shape
    highs = highspy.Highs()
    highs.silent()
    highs.addVars(columns, np.zeros(columns), np.full(columns, np.inf))
    highs.changeColsCost(columns, np.arange(columns), np.ones(columns))
    zeros = np.zeros(rows)
    highs.addRows(rows, zeros, zeros, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)

    def norm(query):
        highs.changeRowsBounds(rows, np.arange(rows), query, query)
        highs.run()
        return highs.getObjectiveValue()

    return lambda queries: np.array([norm(query) for query in queries])


def cold_scipy(anchors):
    matrix, costs = np.hstack([anchors.T, -anchors.T]), np.ones(2 * len(anchors))
    return lambda queries: np.array([linprog(costs, A_eq=matrix, b_eq=q).fun for q in queries])


def beside_peers(features, count, asked):
    rng = np.random.default_rng(2)
    anchors, queries = rng.normal(size=(count, features)), rng.normal(size=(asked, features))
    ours = timed(lambda batch: min_l1_weights(anchors, batch).norm, queries)
    highs = timed(warm_highs(anchors), queries[: max(asked // 50, 20)])
    scipy = timed(cold_scipy(anchors), queries[: max(asked // 1000, 5)])
    gap = max(
        np.abs(peer.result - ours.result[: len(peer.result)]).max() for peer in (highs, scipy)
    )
    if gap > 1e-7:
        sys.exit(f"At ({features}, {count}) the norms differ from a peer's by {gap:.1e}.")
    print(
        f"| {features}, {count} | {ours.cpu:.1f} | {highs.cpu:.0f} | {scipy.cpu:.0f} "
        f"| {highs.cpu / ours.cpu:.0f} | {highs.wall / ours.wall:.0f} | {gap:.0e} |"
    )


def peers():
    print("| d, K | Ours | HiGHS | SciPy | HiGHS ÷ ours | By the clock | Norms differ by |")
    for size in SIZES:
        beside_peers(*size)


def peak_gigabytes():
    rng = np.random.default_rng(2)
    min_l1_weights(rng.normal(size=(200, 16)), rng.normal(size=(1_000_000, 16)))
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def memory():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        peak = fresh.submit(peak_gigabytes).result()
    print(f"A million queries at (16, 200) peak at {peak:.2f} GB for the whole process.")


def local_row(features, count, asked):
    rng = np.random.default_rng(2)
    points, queries = (rng.normal(size=(n, features)) / features**0.5 for n in (count, asked))
    started = time.process_time()
    LocalInterpolator.of(points, LocalSettings()).weights(queries[:1])
    compiled = time.process_time()
    interpolator = LocalInterpolator.of(points, LocalSettings())
    built = time.process_time()
    many = timed(interpolator.weights, queries)
    lone = timed(
        lambda batch: [interpolator.weights(query[None]) for query in batch], queries[:200]
    )

    few = queries[:256]
    costs = np.array([1 + ((points - query) ** 2).sum(axis=1) for query in few])
    affine = (np.column_stack([np.ones(len(rows)), rows]) for rows in (points, few))
    best = min_l1_weights(*affine, costs)
    paid, least = (
        (np.take_along_axis(costs, indices, 1) * np.abs(weights)).sum(axis=1)
        for indices, weights in (interpolator.weights(few), (best.indices, best.weights))
    )
    print(
        f"| {features}, {count} | {many.cpu:.1f} | {many.wall:.1f} | {lone.cpu:.0f} "
        f"| {1e3 * (built - compiled):.0f} ms | {compiled - started:.1f} s "
        f"| {np.mean(paid / least) - 1:.1%} |"
    )


def local():
    print("| F, K | In bulk | By the clock | Alone | Building | First call | Cost above least |")
    for size in LOCAL_SIZES:
        local_row(*size)


if __name__ == "__main__":
    parts = {"peers": peers, "memory": memory, "local": local}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
