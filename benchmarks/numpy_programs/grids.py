"""Time stepping on grids. `size` is roughly the number of cells."""

from benchmarks.numpy_programs.catalogue import program


@program(size=10**6, small=900)
def heat_2d(np, size, steps=30):
    """Explicit diffusion on a plate with one hot edge and two insulated ones."""
    n = round(size**0.5)
    u = np.zeros((n, n))
    u[0, :] = 100.0
    u[n // 3 : n // 2, n // 3 : n // 2] = 50.0
    alpha, dx = 0.1, 1.0 / n
    dt = 0.2 * dx**2 / alpha
    for _ in range(steps):
        uxx = (u[2:, 1:-1] - 2 * u[1:-1, 1:-1] + u[:-2, 1:-1]) / dx**2
        uyy = (u[1:-1, 2:] - 2 * u[1:-1, 1:-1] + u[1:-1, :-2]) / dx**2
        u[1:-1, 1:-1] += alpha * dt * (uxx + uyy)
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
    return (u,)


@program(size=10**6, small=900)
def wave_3d(np, size, steps=20):
    """A pulse in a layered medium, by leapfrog."""
    n = round(size ** (1 / 3))
    x = np.linspace(-1, 1, n)
    X, Y, Z = np.meshgrid(x, x, x, indexing="ij")
    speed = np.where(Z > 0, 1.0, 0.5)
    courant = (0.4 * speed[1:-1, 1:-1, 1:-1]) ** 2
    u = np.exp(-20 * (X**2 + Y**2 + Z**2))
    previous = u.copy()
    for _ in range(steps):
        centre = u[1:-1, 1:-1, 1:-1]
        laplacian = (
            u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
            - 6 * centre
        )  # fmt: skip
        previous[1:-1, 1:-1, 1:-1] = 2 * centre - previous[1:-1, 1:-1, 1:-1] + courant * laplacian
        u, previous = previous, u
    return u, np.sum(u**2)


@program(size=10**6, small=900)
def cavity_flow(np, size, steps=3):
    """A lid-driven cavity by projection. The pressure is iterated until it stops changing."""
    n = round(size**0.5)
    h, nu = 1.0 / (n - 1), 0.1
    dt = 0.1 * h**2 / nu
    u, v, p = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    u[-1, :] = 1.0

    def ddx(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def ddy(f):
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def laplacian(f):
        return (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * f[1:-1, 1:-1]) / h**2

    iterations = 0
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        uc, vc = un[1:-1, 1:-1], vn[1:-1, 1:-1]
        u[1:-1, 1:-1] = uc + dt * (nu * laplacian(un) - uc * ddx(un) - vc * ddy(un))
        v[1:-1, 1:-1] = vc + dt * (nu * laplacian(vn) - uc * ddx(vn) - vc * ddy(vn))
        source = (ddx(u) + ddy(v)) / dt
        change = 1.0
        while change > 0.05:
            pn = p.copy()
            neighbours = pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1]
            p[1:-1, 1:-1] = 0.25 * (neighbours - h**2 * source)
            p[:, -1] = p[:, -2]
            p[:, 0] = p[:, 1]
            p[0, :] = p[1, :]
            p[-1, :] = 0
            change = np.abs(p - pn).max() / (np.abs(p).max() + 1e-12)
            iterations += 1
        u[1:-1, 1:-1] -= dt * ddx(p)
        v[1:-1, 1:-1] -= dt * ddy(p)
    return u, v, p, iterations


@program(size=10**6, small=900)
def gray_scott(np, size, steps=20):
    """Reaction and diffusion on a torus, with neighbours by `roll`."""
    n = round(size**0.5)
    rng = np.random.default_rng(0)
    a = np.ones((n, n))
    b = 0.2 * rng.random((n, n))
    feed, kill = 0.055, 0.062

    def laplacian(f):
        return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f

    for _ in range(steps):
        reaction = a * b * b
        a += 0.2 * laplacian(a) - reaction + feed * (1 - a)
        b += 0.1 * laplacian(b) + reaction - (feed + kill) * b
    return a, b


@program(size=10**6, small=900)
def life(np, size, steps=30):
    """Conway's game, with its rules applied through masks."""
    n = round(size**0.5)
    board = np.zeros((n + 2, n + 2), dtype=np.int32)
    board[1:-1, 1:-1] = np.random.default_rng(0).random((n, n)) < 0.35
    population = []
    for _ in range(steps):
        neighbours = (
            board[:-2, :-2] + board[:-2, 1:-1] + board[:-2, 2:]
            + board[1:-1, :-2] + board[1:-1, 2:]
            + board[2:, :-2] + board[2:, 1:-1] + board[2:, 2:]
        )  # fmt: skip
        born = (neighbours == 3) & (board[1:-1, 1:-1] == 0)
        survives = ((neighbours == 2) | (neighbours == 3)) & (board[1:-1, 1:-1] == 1)
        board[...] = 0
        board[1:-1, 1:-1][born | survives] = 1
        population.append(int(board.sum()))
    return board, np.array(population)


@program(size=10**6, small=900)
def vertical_mixing(np, size, steps=3):
    """Implicit diffusion down each column of an ocean: a tridiagonal sweep over horizontal slices."""
    levels = 20
    n = round((size / levels) ** 0.5)
    rng = np.random.default_rng(0)
    temperature = 10 + rng.random((levels, n, n))
    mixing = 0.5 + rng.random((levels, n, n))
    for _ in range(steps):
        lower, upper = np.zeros_like(mixing), np.zeros_like(mixing)
        lower[1:] = -mixing[1:]
        upper[:-1] = -mixing[1:]
        diagonal = 1 - lower - upper
        rhs = temperature.copy()
        for k in range(1, levels):
            w = lower[k] / diagonal[k - 1]
            diagonal[k] -= w * upper[k - 1]
            rhs[k] -= w * rhs[k - 1]
        temperature[-1] = rhs[-1] / diagonal[-1]
        for k in range(levels - 2, -1, -1):
            temperature[k] = (rhs[k] - upper[k] * temperature[k + 1]) / diagonal[k]
    return (temperature,)
