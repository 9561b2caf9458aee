"""Sparse matrices and graphs, held in plain arrays of indices and values."""

from benchmarks.numpy_programs.catalogue import program


def _compressed_rows(np, rows, n):
    """The order that sorts entries by row, and where each row then starts."""
    starts = np.zeros(n + 1, dtype=np.int64)
    starts[1:] = np.cumsum(np.bincount(rows, minlength=n))
    return np.argsort(rows, kind="stable"), starts


@program(size=200, small=6)
def conjugate_gradient(np, side):
    """One implicit step of diffusion, with the matrix in compressed rows."""
    n = side * side
    cell = np.arange(n).reshape(side, side)
    left = np.concatenate([cell[:, :-1].ravel(), cell[:-1].ravel()])
    right = np.concatenate([cell[:, 1:].ravel(), cell[1:].ravel()])
    rows, columns = np.concatenate([left, right, cell.ravel()]), np.concatenate([right, left, cell.ravel()])
    data = np.concatenate([-np.ones(2 * len(left)), np.full(n, 4.02)])
    order, starts = _compressed_rows(np, rows, n)
    columns, data = columns[order], data[order]

    b = np.random.default_rng(0).random(n)
    x, r, p = np.zeros(n), b.copy(), b.copy()
    squared = r @ r
    for _ in range(n):
        product = np.add.reduceat(data * p[columns], starts[:-1])
        alpha = squared / (p @ product)
        x += alpha * p
        r -= alpha * product
        squared, previous = r @ r, squared
        if np.sqrt(squared) < 1e-10:
            break
        p = r + squared / previous * p
    return (x,)


@program(size=200_000, small=50)
def pagerank(np, pages, damping=0.85):
    """Power iteration over a list of links, in which a few pages get most of them."""
    rng = np.random.default_rng(0)
    source = rng.integers(0, pages, 6 * pages)
    target = (pages * rng.random(6 * pages) ** 3).astype(int)
    degree = np.bincount(source, minlength=pages)
    dangling = degree == 0
    rank = np.full(pages, 1 / pages)
    for _ in range(100):
        received = np.bincount(target, weights=rank[source] / degree[source], minlength=pages)
        updated = (1 - damping) / pages + damping * (received + rank[dangling].sum() / pages)
        error = np.abs(updated - rank).sum()
        rank = updated
        if error < 1e-10:
            break
    return rank, np.argsort(-rank)[:5]


@program(size=150_000, small=60)
def breadth_first(np, n):
    """Degrees of separation from a few people, a whole frontier at a time."""
    rng = np.random.default_rng(0)
    edges = rng.integers(0, n, (2 * n, 2))
    edges = np.vstack([edges, edges[:, ::-1]])
    order, starts = _compressed_rows(np, edges[:, 0], n)
    neighbours = edges[order, 1]
    levels = []
    for origin in range(3):
        level = np.full(n, -1)
        level[origin] = 0
        frontier, depth = np.array([origin]), 0
        while frontier.size:
            depth += 1
            counts = starts[frontier + 1] - starts[frontier]
            offsets = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            reached = neighbours[np.repeat(starts[frontier], counts) + offsets]
            frontier = np.unique(reached[level[reached] < 0])
            level[frontier] = depth
        levels.append(level)
    return (np.stack(levels),)


@program(size=200, small=5)
def finite_elements(np, side, steps=20):
    """Linear triangles on a warped mesh: local stiffness matrices, then steps of heat flow."""
    x, y = np.meshgrid(np.linspace(0, 1, side), np.linspace(0, 1, side))
    nodes = np.column_stack([(x + 0.05 * np.sin(np.pi * y)).ravel(), y.ravel()])
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].ravel()
    lower = np.stack([corner, corner + 1, corner + side], axis=1)
    upper = np.stack([corner + 1, corner + side + 1, corner + side], axis=1)
    triangles = np.concatenate([lower, upper])
    vertices = nodes[triangles]
    sides = np.roll(vertices, 1, axis=1) - np.roll(vertices, -1, axis=1)
    area = 0.5 * np.abs(sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0])
    stiffness = np.einsum("eik,ejk->eij", sides, sides) / (4 * area[:, None, None])
    mass = np.zeros(len(nodes))
    np.add.at(mass, triangles, area[:, None] / 3)
    u = np.exp(-30 * np.sum((nodes - 0.5) ** 2, axis=1))
    for _ in range(steps):
        flux = np.zeros_like(u)
        np.add.at(flux, triangles, np.einsum("eij,ej->ei", stiffness, u[triangles]))
        u -= 0.1 / side**2 * flux / mass
    return u, mass @ u
