"""Dense linear algebra written out with loops, as in a numerical methods course."""

from benchmarks.numpy_programs.catalogue import program


@program(size=600, small=12)
def lu_decomposition(np, n):
    """Partial pivoting and rank-one updates, then two triangular solves."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((n, n))
    b = a @ np.linspace(1, 2, n)
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
            order[[k, pivot]] = order[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    x = b[order]
    for i in range(n):
        x[i] -= a[i, :i] @ x[:i]
    for i in range(n - 1, -1, -1):
        x[i] = (x[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x, order, np.sum(np.log(np.abs(np.diag(a))))


@program(size=200, small=6)
def gram_schmidt(np, n):
    """The modified process, a pair of columns at a time."""
    a = np.random.default_rng(0).standard_normal((5 * n, n))
    q, r = np.zeros_like(a), np.zeros((n, n))
    for j in range(n):
        v = a[:, j].copy()
        for i in range(j):
            r[i, j] = np.dot(q[:, i], v)
            v = v - r[i, j] * q[:, i]
        r[j, j] = np.linalg.norm(v)
        q[:, j] = v / r[j, j]
    return q, r


@program(size=200, small=5)
def least_squares(np, n):
    """A linear fit by Householder reflections."""
    rng = np.random.default_rng(0)
    m = 20 * n
    design = np.column_stack([np.ones(m), rng.standard_normal((m, n - 1))])
    observed = design @ rng.uniform(-1, 1, n) + 0.1 * rng.standard_normal(m)
    r, y = design.copy(), observed.copy()
    for k in range(n):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        r[k:, k:] -= 2 * np.outer(v, v @ r[k:, k:])
        y[k:] -= 2 * v * (v @ y[k:])
    coefficients = np.linalg.solve(np.triu(r[:n]), y[:n])
    return coefficients, np.sqrt(np.mean((design @ coefficients - observed) ** 2))


@program(size=60, small=5)
def jacobi_eigenvalues(np, n):
    """Cyclic sweeps of plane rotations on a covariance matrix."""
    a = np.cov(np.random.default_rng(0).standard_normal((n, 4 * n)))
    while np.sqrt(np.sum(np.tril(a, -1) ** 2)) > 1e-10:
        for p in range(n - 1):
            for q in range(p + 1, n):
                if abs(a[p, q]) < 1e-14:
                    continue
                angle = 0.5 * np.arctan(2 * a[p, q] / (a[q, q] - a[p, p]))
                c, s = np.cos(angle), np.sin(angle)
                a[:, p], a[:, q] = c * a[:, p] - s * a[:, q], s * a[:, p] + c * a[:, q]
                a[p, :], a[q, :] = c * a[p, :] - s * a[q, :], s * a[p, :] + c * a[q, :]
    return (np.sort(np.diag(a)),)
