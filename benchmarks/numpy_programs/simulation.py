"""Physics, epidemics and light."""

from benchmarks.numpy_programs.catalogue import program


@program(size=256, small=8)
def ising(np, n, sweeps=60, temperature=2.3):
    """Metropolis updates of a magnet, on the two colours of a chequerboard in turn."""
    rng = np.random.default_rng(0)
    spins = rng.choice(np.array([-1, 1], dtype=np.int8), size=(n, n))
    black = np.add.outer(np.arange(n), np.arange(n)) % 2 == 0
    magnetisation = []
    for _ in range(sweeps):
        for colour in (black, ~black):
            field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            accepted = rng.random((n, n)) < np.exp(-2.0 * spins * field / temperature)
            spins[accepted & colour] *= -1
        magnetisation.append(spins.mean())
    return spins, np.array(magnetisation)


@program(size=200_000, small=300)
def epidemic(np, people, days=60):
    """Agents who infect their households and random contacts."""
    susceptible, infectious, recovered = 0, 1, 2
    rng = np.random.default_rng(0)
    household = rng.integers(0, people // 3, people)
    state, days_left = np.zeros(people, dtype=np.int8), np.zeros(people, dtype=int)
    seeds = rng.choice(people, 20, replace=False)
    state[seeds], days_left[seeds] = infectious, 7
    history = np.zeros((days, 3), dtype=int)
    for day in range(days):
        ill = state == infectious
        at_home = np.bincount(household[ill], minlength=people // 3)[household]
        chance = 1 - np.exp(-0.1 * at_home - 0.25 * ill.mean())
        caught = (state == susceptible) & (rng.random(people) < chance)
        days_left[ill] -= 1
        state[ill & (days_left <= 0)] = recovered
        state[caught] = infectious
        days_left[caught] = rng.poisson(7, np.count_nonzero(caught))
        history[day] = [np.sum(state == each) for each in (susceptible, infectious, recovered)]
    return (history,)


@program(size=7, small=2)
def lennard_jones(np, cells, steps=50, dt=0.004):
    """A fluid in a periodic box by velocity Verlet, with forces from a list of all pairs."""
    box, n = 1.15 * cells, cells**3
    position = 1.15 * np.array(list(np.ndindex(cells, cells, cells)), dtype=float)
    velocity = np.random.default_rng(0).standard_normal((n, 3))
    velocity -= velocity.mean(axis=0)
    i, j = np.triu_indices(n, k=1)

    def forces(position):
        offset = position[i] - position[j]
        offset -= box * np.round(offset / box)
        squared = np.sum(offset**2, axis=1)
        near = squared < 2.5**2
        sixth = 1 / squared[near] ** 3
        push = (24 * sixth * (2 * sixth - 1) / squared[near])[:, None] * offset[near]
        force = np.zeros((n, 3))
        np.add.at(force, i[near], push)
        np.subtract.at(force, j[near], push)
        return force, np.sum(4 * sixth * (sixth - 1))

    force, potential = forces(position)
    energy = []
    for _ in range(steps):
        velocity += 0.5 * dt * force
        position = (position + dt * velocity) % box
        force, potential = forces(position)
        velocity += 0.5 * dt * force
        energy.append(potential + 0.5 * np.sum(velocity**2))
    return velocity, np.array(energy)


@program(size=100, small=8)
def lattice_boltzmann(np, height, steps=40, relaxation=0.6):
    """Flow past a cylinder, with nine velocities in each cell."""
    width = 4 * height
    cx, cy = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
    weights, opposite = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36, [0, 3, 4, 1, 2, 7, 8, 5, 6]
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    solid = (x - width / 4) ** 2 + (y - height / 2) ** 2 < (height / 6) ** 2
    f = weights * (1 + 0.3 * cx) * (1 + 0.01 * np.random.default_rng(0).standard_normal((height, width, 9)))
    for _ in range(steps):
        for k in range(9):
            f[:, :, k] = np.roll(f[:, :, k], (cy[k], cx[k]), axis=(0, 1))
        bounced = f[solid][:, opposite]
        density = f.sum(axis=2)
        ux, uy = (f * cx).sum(axis=2) / density, (f * cy).sum(axis=2) / density
        equilibrium = np.empty_like(f)
        for k in range(9):
            along = cx[k] * ux + cy[k] * uy
            equilibrium[:, :, k] = (
                density * weights[k] * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
            )
        f += (equilibrium - f) / relaxation
        f[solid] = bounced
    return density, np.gradient(uy, axis=1) - np.gradient(ux, axis=0)


@program(size=480, small=9)
def ray_tracer(np, height, spheres=6):
    """Shiny spheres with shadows, for all pixels at once."""
    rng = np.random.default_rng(0)
    centres = rng.uniform([-2, -1.5, 4], [2, 1.5, 7], (spheres, 3))
    radii, colours = rng.uniform(0.5, 1, spheres), rng.random((spheres, 3))

    def unit(v):
        return v / np.linalg.norm(v, axis=-1, keepdims=True)

    def distances(origin, direction):
        found = []
        for centre, radius in zip(centres, radii, strict=True):
            b = np.sum(direction * (origin - centre), axis=-1)
            discriminant = b**2 - np.sum((origin - centre) ** 2, axis=-1) + radius**2
            t = -b - np.sqrt(np.maximum(discriminant, 0))
            found.append(np.where((discriminant > 0) & (t > 1e-6), t, np.inf))
        return np.array(found)

    x, y = np.meshgrid(np.linspace(-0.6, 0.6, height * 4 // 3), np.linspace(0.45, -0.45, height))
    rays = unit(np.dstack([x, y, np.ones_like(x)]).reshape(-1, 3))
    each = distances(np.zeros(3), rays)
    hit = np.isfinite(each.min(axis=0))
    which, points = each.argmin(axis=0)[hit], rays[hit] * each.min(axis=0)[hit, None]
    normals, to_light = unit(points - centres[which]), unit(np.array([5.0, 5.0, -2.0]) - points)
    lit = np.isinf(distances(points + 1e-4 * normals, to_light)).all(axis=0)
    diffuse = np.clip(np.sum(normals * to_light, axis=1), 0, 1) * lit
    shine = np.clip(np.sum(normals * unit(to_light - rays[hit]), axis=1), 0, 1) ** 50 * lit
    image = np.zeros_like(rays)
    image[hit] = colours[which] * (0.1 + diffuse[:, None]) + shine[:, None]
    return (image.reshape(height, -1, 3),)
