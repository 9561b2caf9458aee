"""Dynamic programming, with the innermost loop vectorised where that comes naturally."""

from benchmarks.numpy_programs.catalogue import program


@program(size=1000, small=12)
def knapsack(np, items):
    """A row of the table for each item, and a walk back to find which were taken."""
    rng = np.random.default_rng(0)
    weights, values = rng.integers(1, 200, items), rng.integers(1, 1000, items)
    capacity = 40 * items
    best = np.zeros((items + 1, capacity + 1), dtype=np.int64)
    for i in range(items):
        w = weights[i]
        best[i + 1] = best[i]
        best[i + 1, w:] = np.maximum(best[i, w:], best[i, :-w] + values[i])
    taken, room = [], capacity
    for i in range(items, 0, -1):
        if best[i, room] != best[i - 1, room]:
            taken.append(i - 1)
            room -= weights[i - 1]
    return best[-1], np.array(taken)


@program(size=450, small=14)
def floyd_warshall(np, n):
    """Shortest roads between all towns, with the next hop of each."""
    rng = np.random.default_rng(0)
    distance = np.where(rng.random((n, n)) < 6 / n, rng.uniform(1, 100, (n, n)), np.inf)
    np.fill_diagonal(distance, 0)
    hop = np.tile(np.arange(n), (n, 1))
    for k in range(n):
        through = distance[:, k, np.newaxis] + distance[np.newaxis, k, :]
        shorter = through < distance
        hop = np.where(shorter, hop[:, k, np.newaxis], hop)
        distance = np.minimum(distance, through)
    return distance, hop, distance[np.isfinite(distance)].mean()


@program(size=15_000, small=20)
def viterbi(np, length, states=45, symbols=500):
    """The likeliest tags of a text under a hidden Markov model."""
    rng = np.random.default_rng(0)
    log_transition = np.log(rng.dirichlet(np.ones(states), states))
    log_emission = np.log(rng.dirichlet(np.ones(symbols), states))
    words = rng.integers(0, symbols, length)
    score, came_from = np.empty((length, states)), np.zeros((length, states), dtype=int)
    score[0] = log_emission[:, words[0]] - np.log(states)
    for t in range(1, length):
        candidates = score[t - 1][:, None] + log_transition
        came_from[t] = candidates.argmax(axis=0)
        score[t] = candidates.max(axis=0) + log_emission[:, words[t]]
    path = np.empty(length, dtype=int)
    path[-1] = score[-1].argmax()
    for t in range(length - 2, -1, -1):
        path[t] = came_from[t + 1, path[t + 1]]
    return path, score[-1].max()


@program(size=2500, small=16)
def time_warping(np, n, window=40):
    """The distance between two recordings of a gesture, cell by cell within a band."""
    rng = np.random.default_rng(0)
    t = np.linspace(0, 1, n)
    first = np.sin(12 * t) + 0.1 * rng.standard_normal(n)
    second = np.sin(12 * t**1.05) + 0.1 * rng.standard_normal(n)
    cost = np.full((n + 1, n + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - window), min(n, i + window) + 1):
            step = abs(first[i - 1] - second[j - 1])
            cost[i, j] = step + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return (np.diag(cost),)


@program(size=500, small=8)
def savings_problem(np, points, discount=0.92):
    """Value function iteration for a household with uncertain income."""
    assets = np.linspace(0, 20, points)
    income = np.array([0.5, 0.8, 1.0, 1.3, 2.0])
    transition = 0.7 * np.eye(5) + 0.06
    consumption = income[:, None, None] + 1.03 * assets[None, :, None] - assets[None, None, :]
    utility = np.full(consumption.shape, -1e10)
    feasible = consumption > 0
    utility[feasible] = np.log(consumption[feasible])
    value = np.zeros((5, points))
    for _ in range(1000):
        choices = utility + discount * (transition @ value)[:, None, :]
        improved = choices.max(axis=2)
        change = np.max(np.abs(improved - value))
        value = improved
        if change < 1e-8:
            break
    return value, assets[choices.argmax(axis=2)]
