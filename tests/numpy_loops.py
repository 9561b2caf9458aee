"""`recurrence` and `while_loop` as a NumPy user would write them."""

import numpy as np


def looped(step, initial, xs, axis=-1, reverse=False):
    order, state, states = slice(None, None, -1 if reverse else 1), initial, []
    arrays = np.broadcast_arrays(*(xs if isinstance(xs, tuple) else [xs]))
    for x in zip(*(np.moveaxis(array, axis, 0)[order] for array in arrays), strict=True):
        state = step(state, x if isinstance(xs, tuple) else x[0])
        states.append(state if isinstance(initial, tuple) else (state,))
    shape = np.broadcast_shapes(*(np.shape(part) for part in states[-1]), np.shape(x[0]))
    parts = [
        np.stack([np.broadcast_to(y, shape) for y in ys[order]], axis) for ys in zip(*states, strict=True)
    ]
    return tuple(parts) if isinstance(initial, tuple) else parts[0]


def masked_loop(cond, body, state):
    while np.any(running := cond(*state)):
        state = [np.where(running, new, old) for new, old in zip(body(*state), state, strict=True)]
    return state
