"""Small neural networks, with their gradients written by hand."""

from benchmarks.numpy_programs.catalogue import program


def _softmax(np, scores):
    exponentials = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return exponentials / np.sum(exponentials, axis=-1, keepdims=True)


@program(size=12_800, small=192)
def perceptron(np, examples, inputs=784, hidden=128, classes=10, batch=64):
    """One epoch of Adam on a network with one hidden layer."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, examples)
    images = 0.2 * rng.standard_normal((classes, inputs))[labels] + rng.random((examples, inputs))
    weights = {
        "w1": rng.standard_normal((inputs, hidden)) * np.sqrt(2 / inputs),
        "b1": np.zeros(hidden),
        "w2": rng.standard_normal((hidden, classes)) * np.sqrt(2 / hidden),
        "b2": np.zeros(classes),
    }
    mean = {name: np.zeros_like(value) for name, value in weights.items()}
    square = {name: np.zeros_like(value) for name, value in weights.items()}
    losses = []
    for step, chosen in enumerate(np.split(rng.permutation(examples), examples // batch), 1):
        x, y = images[chosen], labels[chosen]
        h = np.maximum(0, x @ weights["w1"] + weights["b1"])
        error = _softmax(np, h @ weights["w2"] + weights["b2"])
        losses.append(-np.log(error[np.arange(batch), y]).mean())
        error[np.arange(batch), y] -= 1
        error /= batch
        back = error @ weights["w2"].T
        back[h <= 0] = 0
        slopes = {"w1": x.T @ back, "b1": back.sum(axis=0), "w2": h.T @ error, "b2": error.sum(axis=0)}
        for name, slope in slopes.items():
            mean[name] = 0.9 * mean[name] + 0.1 * slope
            square[name] = 0.999 * square[name] + 0.001 * slope**2
            spread = np.sqrt(square[name] / (1 - 0.999**step))
            weights[name] -= 1e-3 * mean[name] / (1 - 0.9**step) / (spread + 1e-8)
    return weights["w2"], np.array(losses)


@program(size=4000, small=51)
def recurrent_network(np, length, letters=40, hidden=100, window=25):
    """A model of characters, trained by backpropagation through time."""
    rng = np.random.default_rng(0)
    text = np.cumsum(rng.integers(1, 4, length)) % letters
    embedding, recurrent = rng.normal(0, 0.1, (letters, hidden)), rng.normal(0, 0.05, (hidden, hidden))
    readout = rng.normal(0, 0.1, (letters, hidden))
    state, losses = np.zeros(hidden), []
    for start in range(0, length - window, window):
        states, errors, loss = [state], [], 0.0
        for t in range(start, start + window):
            states.append(np.tanh(embedding[text[t]] + recurrent @ states[-1]))
            chances = _softmax(np, readout @ states[-1])
            loss -= np.log(chances[text[t + 1]])
            chances[text[t + 1]] -= 1
            errors.append(chances)
        d_embedding, d_recurrent, d_readout = map(np.zeros_like, (embedding, recurrent, readout))
        carried = np.zeros(hidden)
        for t in reversed(range(window)):
            d_readout += np.outer(errors[t], states[t + 1])
            inner = (1 - states[t + 1] ** 2) * (readout.T @ errors[t] + carried)
            d_embedding[text[start + t]] += inner
            d_recurrent += np.outer(inner, states[t])
            carried = recurrent.T @ inner
        for weight, slope in ((embedding, d_embedding), (recurrent, d_recurrent), (readout, d_readout)):
            weight -= 0.001 * np.clip(slope, -5, 5)
        state = states[-1]
        losses.append(loss / window)
    return readout, np.array(losses)


@program(size=512, small=6)
def transformer(np, tokens, width=256, heads=8, layers=4):
    """A forward pass of a decoder in float32."""
    rng = np.random.default_rng(0)

    def dense(rows, columns):
        return rng.standard_normal((rows, columns), dtype=np.float32) / rows**0.5

    def normalise(x):
        return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)

    def gelu(x):
        return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))

    embedding = dense(1000, width)
    x = embedding[rng.integers(0, 1000, tokens)] + dense(tokens, width)
    future = np.triu(np.full((tokens, tokens), -1e9, dtype=np.float32), k=1)
    for _ in range(layers):
        parts = np.split(normalise(x) @ dense(width, 3 * width), 3, axis=-1)
        q, k, v = (part.reshape(tokens, heads, -1).transpose(1, 0, 2) for part in parts)
        attention = _softmax(np, q @ k.transpose(0, 2, 1) / (width // heads) ** 0.5 + future)
        x = x + (attention @ v).transpose(1, 0, 2).reshape(tokens, width) @ dense(width, width)
        x = x + gelu(normalise(x) @ dense(width, 4 * width)) @ dense(4 * width, width)
    return (_softmax(np, normalise(x)[-1] @ embedding.T),)
