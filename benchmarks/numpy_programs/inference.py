"""Statistics: resampling, mixtures, sampling and filtering."""

from benchmarks.numpy_programs.catalogue import program


@program(size=2000, small=10)
def bootstrap(np, resamples, n=2000):
    """Confidence intervals for a difference of medians and for a correlation."""
    rng = np.random.default_rng(0)
    before = rng.lognormal(3, 0.5, n)
    after = 1.05 * before + rng.normal(0, 5, n)
    estimates = np.empty((resamples, 2))
    for b in range(resamples):
        chosen = rng.integers(0, n, n)
        x, y = before[chosen], after[chosen]
        estimates[b] = np.median(y) - np.median(x), np.corrcoef(x, y)[0, 1]
    return np.percentile(estimates, [2.5, 97.5], axis=0), estimates.std(axis=0, ddof=1)


@program(size=30_000, small=200)
def gaussian_mixture(np, n, k=4, dimensions=3, steps=20):
    """Expectation and maximisation, with full covariances."""
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 3, (k, dimensions))
    x = truth[rng.integers(0, k, n)] + rng.standard_normal((n, dimensions))
    means, shares = truth + rng.standard_normal(truth.shape), np.full(k, 1 / k)
    covariances = np.array([np.cov(x.T)] * k)
    for _ in range(steps):
        log_density = np.empty((n, k))
        for j in range(k):
            centred = x - means[j]
            distance = np.sum(centred @ np.linalg.inv(covariances[j]) * centred, axis=1)
            log_volume = np.linalg.slogdet(2 * np.pi * covariances[j])[1]
            log_density[:, j] = np.log(shares[j]) - 0.5 * (distance + log_volume)
        peak = log_density.max(axis=1, keepdims=True)
        likelihood = peak + np.log(np.exp(log_density - peak).sum(axis=1, keepdims=True))
        responsibility = np.exp(log_density - likelihood)
        counts = responsibility.sum(axis=0)
        shares, means = counts / n, responsibility.T @ x / counts[:, None]
        for j in range(k):
            centred = x - means[j]
            covariances[j] = (responsibility[:, j] * centred.T) @ centred / counts[j]
    return means, covariances, likelihood.mean()


@program(size=5000, small=20)
def metropolis(np, draws, n=1000, features=5):
    """A random walk over the posterior of a logistic regression."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, features))
    y = rng.random(n) < 1 / (1 + np.exp(-x @ rng.standard_normal(features)))

    def log_posterior(beta):
        z = x @ beta
        return np.sum(y * z - np.logaddexp(0, z)) - 0.5 * np.sum(beta**2) / 10

    chain, beta = np.zeros((draws, features)), np.zeros(features)
    current, accepted = log_posterior(beta), 0
    for i in range(draws):
        proposal = beta + 0.08 * rng.standard_normal(features)
        proposed = log_posterior(proposal)
        if np.log(rng.random()) < proposed - current:
            beta, current = proposal, proposed
            accepted += 1
        chain[i] = beta
    return chain[draws // 5 :].mean(axis=0), accepted / draws


@program(size=8000, small=15)
def kalman_filter(np, steps, dt=0.1):
    """Tracks a position and a velocity in the plane from noisy fixes."""
    rng = np.random.default_rng(0)
    motion = np.array([[1, 0, dt, 0], [0, 1, 0, dt], [0, 0, 1, 0], [0, 0, 0, 1]])
    sensor, drift, noise = np.eye(2, 4), np.diag([1e-4, 1e-4, 1e-2, 1e-2]), 0.25 * np.eye(2)
    route = dt * np.cumsum(np.cumsum(rng.normal(0, 0.1, (steps, 2)), axis=0), axis=0)
    state, covariance, track = np.zeros(4), np.eye(4), []
    for fix in route + rng.normal(0, 0.5, route.shape):
        state = motion @ state
        covariance = motion @ covariance @ motion.T + drift
        gain = covariance @ sensor.T @ np.linalg.inv(sensor @ covariance @ sensor.T + noise)
        state = state + gain @ (fix - sensor @ state)
        covariance = (np.eye(4) - gain @ sensor) @ covariance
        track.append(state[:2])
    return np.array(track), np.sqrt(np.mean((np.array(track) - route) ** 2))
