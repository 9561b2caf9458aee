"""Programs over many points. `size` is roughly the number of elements in their largest arrays."""

from benchmarks.numpy_programs.catalogue import program


@program(size=10**6, small=900)
def equation_of_state(np, size, steps=5):
    """Density and its sensitivities for a seawater-like fluid, warmed step by step.

    The formula has the form of the oceanographers' secant bulk modulus; the coefficients are rounded.
    """
    rng = np.random.default_rng(0)
    salt, temp, depth = rng.uniform(30, 38, size), rng.uniform(0, 30, size), rng.uniform(0, 500, size)

    def density(s, t, p):
        root = np.sqrt(s)
        water = 999.84 + 6.79e-2 * t - 9.10e-3 * t**2 + 1.00e-4 * t**3 - 1.12e-6 * t**4 + 6.54e-9 * t**5
        linear = 0.8245 + t * (-4.09e-3 + t * (7.64e-5 + t * (-8.25e-7 + t * 5.39e-9)))
        surface = water + linear * s + (-5.72e-3 + 1.02e-4 * t - 1.65e-6 * t * t) * s * root + 4.83e-4 * s**2
        k0 = 19652.2 + t * (148.42 + t * (-2.327 + t * (1.36e-2 - t * 5.16e-5)))
        k0 += s * (54.67 + t * (-0.603 + t * (1.10e-2 - t * 6.17e-5)))
        k0 += s * root * (7.94e-2 + t * (1.65e-2 - t * 5.30e-4))
        k1 = 3.24 + t * (1.44e-3 + t * (1.16e-4 - t * 5.78e-7))
        k1 += s * (2.28e-3 - t * (1.10e-5 + t * 1.61e-6)) + 1.91e-4 * s * root
        k2 = 8.51e-5 - t * (6.12e-6 - t * 5.28e-8) + s * (-9.93e-7 + t * (2.08e-8 + t * 9.17e-10))
        return surface / (1 - p / (k0 + p * (k1 + p * k2)))

    means = []
    for _ in range(steps):
        rho = density(salt, temp, depth)
        expansion = (rho - density(salt, temp + 0.01, depth)) / (0.01 * rho)
        means.append(float(np.mean(rho * expansion)))
        temp = temp + 0.1
    return rho, np.array(means)


@program(size=10**6, small=900)
def n_body(np, size, steps=5):
    """Softened gravity between all pairs, by leapfrog."""
    n = round(size**0.5)
    rng = np.random.default_rng(0)
    position, velocity = rng.standard_normal((n, 3)), 0.1 * rng.standard_normal((n, 3))
    mass = rng.uniform(0.5, 1.5, n) / n
    dt = 0.01

    def acceleration(position):
        offset = position[np.newaxis, :, :] - position[:, np.newaxis, :]
        distance = np.sqrt(np.sum(offset**2, axis=-1) + 0.01)
        return np.sum(offset * (mass / distance**3)[:, :, np.newaxis], axis=1)

    pull = acceleration(position)
    for _ in range(steps):
        velocity += 0.5 * dt * pull
        position += dt * velocity
        pull = acceleration(position)
        velocity += 0.5 * dt * pull
    return position, 0.5 * np.sum(mass[:, None] * velocity**2)


@program(size=10**6, small=900)
def mandelbrot(np, size, steps=30):
    """Escape times, updating only the points that have not yet escaped."""
    n = round(size**0.5)
    c = np.linspace(-2, 0.6, n)[None, :] + 1j * np.linspace(-1.3, 1.3, n)[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=int)
    for _ in range(steps):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        counts[inside] += 1
    return (counts,)


@program(size=10**6, small=900)
def k_means(np, size, steps=8):
    """Lloyd's algorithm for eight clusters in four dimensions."""
    k, dimensions = 8, 4
    n = size // dimensions
    rng = np.random.default_rng(0)
    points = rng.standard_normal((n, dimensions)) + 3 * rng.integers(0, 2, (n, dimensions))
    centres = points[:k].copy()
    for _ in range(steps):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = np.argmin(distances, axis=1)
        moved = np.array([points[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, np.bincount(labels)


@program(size=10**6, small=900)
def implied_volatility(np, size, steps=20):
    """Newton's method on the Black-Scholes formula, until every price is matched."""
    rng = np.random.default_rng(0)
    strike, years = rng.uniform(90, 110, size), rng.uniform(0.5, 2, size)
    spot, rate = 100.0, 0.02

    def normal_cdf(x):
        return 0.5 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x * x * x)))

    def price_and_vega(sigma):
        spread = sigma * np.sqrt(years)
        d1 = (np.log(spot / strike) + (rate + 0.5 * sigma**2) * years) / spread
        price = spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d1 - spread)
        return price, spot * np.sqrt(years) * np.exp(-0.5 * d1**2) / np.sqrt(2 * np.pi)

    quoted, _ = price_and_vega(rng.uniform(0.15, 0.5, size))
    sigma = np.full(size, 0.3)
    for _ in range(steps):
        price, vega = price_and_vega(sigma)
        error = price - quoted
        if np.max(np.abs(error)) < 1e-6:
            break
        sigma = np.clip(sigma - error / vega, 0.01, 2.0)
    return (sigma,)


@program(size=10**6, small=900)
def softmax_regression(np, size, steps=10):
    """Gradient descent on a classifier of ten classes, with matrix products."""
    features, classes = 10, 10
    n = size // classes
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, features))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    labels = np.argmax(x @ rng.standard_normal((features, classes)), axis=1)
    targets = np.eye(classes)[labels]
    weights, bias = np.zeros((features, classes)), np.zeros(classes)
    losses = []
    for _ in range(steps):
        scores = x @ weights + bias
        exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities = exponentials / exponentials.sum(axis=1, keepdims=True)
        losses.append(float(-np.mean(np.log(probabilities[np.arange(n), labels]))))
        error = (probabilities - targets) / n
        weights -= x.T @ error
        bias -= error.sum(axis=0)
    return weights, np.array(losses)
