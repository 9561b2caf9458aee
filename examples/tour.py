"""A tour on real work: each job runs in NumPy and in lazyexpr, from the same source text.

For each one it checks the results, then shows the speed-up, the plan and the machine code's width, and
draws it under build/pictures. It ends with the profile of a program that has a slow line in it.
"""

import inspect
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lazyexpr as lx

PICTURES = Path(__file__).parents[1] / "build" / "pictures"
# The operands that only packed instructions have, on x86 and on ARM.
VECTOR_REGISTER = re.compile(r"\b([yz]mm)\d+|\bv?(?:add|sub|mul)p[sd]\s.*(xmm)\d+|\b(v)\d+\.(?:4s|2d)")


def great_circle_km(xp: Any, latitude: Any, longitude: Any) -> Any:
    """The length of each leg of a GPS track: shifted views and five maths functions in one loop."""
    north = xp.sin((latitude[1:] - latitude[:-1]) / 2)
    east = xp.sin((longitude[1:] - longitude[:-1]) / 2)
    return 12742 * xp.asin(xp.sqrt(north**2 + xp.cos(latitude[1:]) * xp.cos(latitude[:-1]) * east**2))


def softmax(xp: Any, logits: Any) -> Any:
    """Two reductions and a map: three sweeps over each row while it sits in cache."""
    weights = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    """The distance from each point to its nearest centre. The table of differences never exists."""
    return xp.sqrt(((points[:, None] - centres) ** 2).sum(axis=-1).min(axis=-1))


def price_path(xp: Any, shocks: Any) -> Any:
    """A random walk of prices: a map, a running sum that the threads share, and another map."""
    return 100 * xp.exp(xp.cumsum(1e-8 + 1e-4 * shocks))


def best_milliseconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def draw(picture: Any, name: str) -> str:
    """As SVG, or as DOT source where Graphviz is not installed."""
    PICTURES.mkdir(parents=True, exist_ok=True)
    path = PICTURES / f"{name}.{'svg' if shutil.which('dot') else 'dot'}"
    path.write_bytes(picture.pipe(format="svg") if path.suffix == ".svg" else picture.source.encode())
    return os.path.relpath(path)


def cool(plate: lx.Tensor) -> None:
    """Heat spreads over a plate. The stencil fuses, but the sort for the median falls back to NumPy."""
    for _ in range(30):
        around = plate[2:, 1:-1] + plate[:-2, 1:-1] + plate[1:-1, 2:] + plate[1:-1, :-2]
        plate[1:-1, 1:-1] = around / 4
        typical = lx.sort(plate.ravel())[plate.size // 2]
        if (plate - typical).max() < 0.01:
            break


def show(job: Callable[..., Any], *arrays: np.ndarray) -> None:
    tensors = [lx.asarray(array, copy=True) for array in arrays]
    expected = job(np, *arrays)
    expression = job(lx, *tensors)  # a graph: nothing has run yet
    names = dict(zip(list(inspect.signature(job).parameters)[1:], tensors, strict=True))
    plan = lx.explain(expression, **names)
    pictures = [draw(lx.graph(expression, **names), job.__name__), draw(plan.graph(), f"{job.__name__}_plan")]
    out = lx.empty_like(expression)

    def assign() -> None:
        out[...] = job(lx, *tensors)

    before = lx.stats()
    assign()
    threaded = lx.stats().threaded_launches - before.threaded_launches
    np.testing.assert_allclose(out, expected, rtol=1e-5 if out.dtype == np.float32 else 1e-9, strict=True)

    lines = [line for kernel in plan.kernels for line in kernel.assembly.splitlines()]
    registers = Counter(found[found.lastindex] for line in lines if (found := VECTOR_REGISTER.search(line)))
    if not registers or (lx.get_num_threads() > 1 and not threaded):
        raise SystemExit(f"{job.__name__} left the vectorised, threaded path")
    ((register, count),) = registers.most_common(1)

    theirs, ours = best_milliseconds(lambda: job(np, *arrays)), best_milliseconds(assign)
    print(f"\n== {job.__name__}{tuple(array.shape for array in arrays)}\n{job.__doc__}\n\n{plan}\n")
    print(f"vectorised: {count} instructions on {register} registers")
    print(f"threaded:   {threaded} of {len(plan.kernels)} launches, on {lx.get_num_threads()} threads")
    print(f"pictures:   {', '.join(pictures)}")
    print(f"matches NumPy, and takes {ours:.1f} ms to its {theirs:.1f} ms: {theirs / ours:.1f}x")


def main() -> None:
    rng = np.random.default_rng(0)
    show(great_circle_km, *rng.normal(0, 1e-4, (2, 2_000_000)).cumsum(axis=1))
    show(softmax, rng.standard_normal((8192, 1024), np.float32))
    show(nearest_centre, rng.random((32768, 16), np.float32), rng.random((64, 16), np.float32))
    show(price_path, rng.standard_normal(4_000_000))
    stats = lx.stats()
    print(f"\n{stats.compiles} kernels compiled, {stats.launches} launches, {stats.fallbacks} fallbacks")

    plate = lx.asarray(rng.random((1000, 1000)), copy=True)
    with lx.profile() as profile:
        cool(plate)
    print(f"\n== a profile of cool{(plate.shape,)}\n{cool.__doc__}\n\n{profile}")


if __name__ == "__main__":
    main()
