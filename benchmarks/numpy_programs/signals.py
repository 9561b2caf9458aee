"""Sound and pictures."""

from benchmarks.numpy_programs.catalogue import program


def _photograph(np, height):
    """Discs on a gradient, with noise, as 8-bit RGB."""
    rng = np.random.default_rng(0)
    width = height * 4 // 3
    y, x = np.ogrid[:height, :width]
    image = np.zeros((height, width, 3), dtype=np.uint8)
    image[..., 2] = 40 + 100 * x // width
    for _ in range(5):
        cy, cx, radius = rng.integers(height), rng.integers(width), rng.integers(2, height // 3)
        image[(y - cy) ** 2 + (x - cx) ** 2 < radius**2] = rng.integers(30, 200, 3)
    return image + rng.integers(0, 20, image.shape, dtype=np.uint8)


@program(size=16_000 * 120, small=2000)
def mel_spectrogram(np, samples, rate=16_000, length=400, hop=160, bands=40):
    """The features that a speech recogniser starts from."""
    t = np.arange(samples) / rate
    sound = np.sin(2 * np.pi * (200 + 20 * t) * t) + 0.3 * np.random.default_rng(0).standard_normal(samples)
    sound = np.append(sound[0], sound[1:] - 0.97 * sound[:-1])
    count = 1 + (samples - length) // hop
    frames = sound[np.arange(length)[None, :] + hop * np.arange(count)[:, None]] * np.hamming(length)
    power = np.abs(np.fft.rfft(frames, 512)) ** 2 / 512
    mels = np.linspace(0, 2595 * np.log10(1 + rate / 2 / 700), bands + 2)
    edges, frequencies = 700 * (10 ** (mels / 2595) - 1), np.fft.rfftfreq(512, 1 / rate)
    filters = np.zeros((bands, len(frequencies)))
    for band in range(bands):
        low, centre, high = edges[band : band + 3]
        rising, falling = (frequencies - low) / (centre - low), (high - frequencies) / (high - centre)
        filters[band] = np.maximum(0, np.minimum(rising, falling))
    decibels = 10 * np.log10(np.maximum(power @ filters.T, 1e-10))
    return ((decibels - decibels.mean(axis=0)) / decibels.std(axis=0),)


@program(size=40_000, small=100)
def echo_canceller(np, samples, taps=64):
    """A normalised least-mean-squares filter, which adapts at every sample."""
    rng = np.random.default_rng(0)
    far = rng.standard_normal(samples)
    room = rng.standard_normal(taps) * np.exp(-np.arange(taps) / 12)
    heard = np.convolve(far, room)[:samples] + 0.01 * rng.standard_normal(samples)
    weights, residue = np.zeros(taps), np.zeros(samples)
    for n in range(taps, samples):
        recent = far[n - taps + 1 : n + 1][::-1]
        residue[n] = heard[n] - np.dot(weights, recent)
        weights += 0.5 * residue[n] * recent / (np.dot(recent, recent) + 1e-6)
    return weights, residue


@program(size=1080, small=18)
def edge_detection(np, height):
    """Blur, Sobel gradients, thinning and two thresholds, after Canny."""

    def correlate(image, kernel):
        padded = np.pad(image, len(kernel) // 2, mode="reflect")
        out = np.zeros_like(image)
        for (i, j), weight in np.ndenumerate(kernel):
            out += weight * padded[i : i + image.shape[0], j : j + image.shape[1]]
        return out

    rgb = _photograph(np, height).astype(np.float32)
    grey = 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]
    binomial = np.array([1, 4, 6, 4, 1], dtype=np.float32) / 16
    smooth = correlate(grey, np.outer(binomial, binomial))
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)
    gx, gy = correlate(smooth, sobel), correlate(smooth, sobel.T)
    strength = np.sqrt(gx**2 + gy**2)
    peaks_across = (strength >= np.roll(strength, 1, 1)) & (strength >= np.roll(strength, -1, 1))
    peaks_down = (strength >= np.roll(strength, 1, 0)) & (strength >= np.roll(strength, -1, 0))
    strength[~np.where(np.abs(gx) > np.abs(gy), peaks_across, peaks_down)] = 0
    edges, weak = strength > 0.4 * strength.max(), strength > 0.1 * strength.max()
    for _ in range(5):
        edges[1:-1, 1:-1] |= weak[1:-1, 1:-1] & (
            edges[:-2, 1:-1] | edges[2:, 1:-1] | edges[1:-1, :-2] | edges[1:-1, 2:]
        )
    return (edges.astype(np.uint8) * 255,)


@program(size=1200, small=18)
def photo_enhancement(np, height):
    """Equalise each channel's histogram, then apply a gamma and a vignette."""
    image = _photograph(np, height)
    equalised = np.empty_like(image)
    for channel in range(3):
        counts, _ = np.histogram(image[:, :, channel], bins=256, range=(0, 256))
        cdf = counts.cumsum()
        table = np.round(255 * (cdf - cdf.min()) / (cdf.max() - cdf.min())).astype(np.uint8)
        equalised[:, :, channel] = table[image[:, :, channel]]
    y, x = np.meshgrid(np.linspace(-1, 1, image.shape[0]), np.linspace(-1, 1, image.shape[1]), indexing="ij")
    result = (equalised / 255.0) ** (1 / 1.8) * np.exp(-0.4 * (x**2 + y**2))[:, :, np.newaxis]
    return (np.clip(result * 270, 0, 255).astype(np.uint8),)


@program(size=720, small=18)
def image_rotation(np, height, degrees=17):
    """Inverse mapping with bilinear interpolation."""
    image = _photograph(np, height).astype(float)
    rows, columns = image.shape[:2]
    c, s = np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))
    y, x = np.indices((rows, columns))
    u = c * (x - columns / 2) + s * (y - rows / 2) + columns / 2
    v = c * (y - rows / 2) - s * (x - columns / 2) + rows / 2
    u0, v0 = np.clip(np.floor(u).astype(int), 0, columns - 2), np.clip(np.floor(v).astype(int), 0, rows - 2)
    du, dv = (u - u0)[..., None], (v - v0)[..., None]
    top = image[v0, u0] * (1 - du) + image[v0, u0 + 1] * du
    bottom = image[v0 + 1, u0] * (1 - du) + image[v0 + 1, u0 + 1] * du
    rotated = top * (1 - dv) + bottom * dv
    rotated[(u < 0) | (u > columns - 1) | (v < 0) | (v > rows - 1)] = 0
    return (rotated,)
