"""Programs that walk through arrays an element or a short slice at a time, where nothing can fuse."""

from benchmarks.numpy_programs.catalogue import program


@program(size=20_000, small=900)
def gauss_seidel(np, size):
    n = round(size**0.5)
    u = np.zeros((n, n))
    u[0, :] = 1.0
    for _ in range(2):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return (u,)


@program(size=20_000, small=900)
def edit_distance(np, size):
    """Indexed as a list of lists would be."""
    n = round(size**0.5)
    first, second = np.random.default_rng(0).integers(0, 4, (2, n))
    table = np.zeros((n + 1, n + 1), dtype=int)
    table[0], table[:, 0] = np.arange(n + 1), np.arange(n + 1)
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            cost = 0 if first[i - 1] == second[j - 1] else 1
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + cost)
    return (table,)


@program(size=20_000, small=900)
def pendulum(np, size):
    angle, speed = np.empty(size), np.empty(size)
    angle[0], speed[0] = 1.0, 0.0
    for i in range(1, size):
        speed[i] = speed[i - 1] - 0.01 * np.sin(angle[i - 1])
        angle[i] = angle[i - 1] + 0.01 * speed[i]
    return angle, speed


@program(size=20_000, small=900)
def lorenz(np, size):
    """Runge-Kutta steps on a vector of three numbers."""

    def slope(state):
        x, y, z = state
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    path = np.empty((size // 10, 3))
    state, dt = np.array([1.0, 1.0, 1.0]), 0.005
    for i in range(len(path)):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i] = state
    return (path,)


def _positive_definite(np, size):
    n = round(size**0.5)
    factor = np.random.default_rng(0).random((n, n))
    return factor @ factor.T + n * np.eye(n)


@program(size=20_000, small=900)
def cholesky(np, size):
    """Its slices have every length up to the matrix's."""
    a = _positive_definite(np, size)
    lower = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(i):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - np.sum(lower[i, :i] ** 2))
    return (lower,)


@program(size=20_000, small=900)
def elimination(np, size):
    """Gaussian elimination a row at a time, and back substitution."""
    a = _positive_definite(np, size)
    n = len(a)
    x = np.ones(n)
    for k in range(n):
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            x[i] -= factor * x[k]
    for i in reversed(range(n)):
        x[i] = (x[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return (x,)


@program(size=20_000, small=900)
def pair_forces(np, size):
    """Forces between particles, one pair of 3-vectors at a time."""
    n = round(size**0.5)
    position = np.random.default_rng(0).random((n, 3))
    force = np.zeros((n, 3))
    for i in range(n):
        for j in range(i):
            offset = position[i] - position[j]
            push = offset / np.sqrt((offset * offset).sum()) ** 3
            force[i] += push
            force[j] -= push
    return (force,)
