"""The programs of `user_loops`, as a practised Numba user writes them."""

import math

import numpy as np
from numba import njit, prange

from examples.implied_volatility import MOST_STEPS, RATE, TOLERANCE

serial = njit(fastmath=True, error_model="numpy")
parallel = njit(parallel=True, fastmath=True, error_model="numpy")

_COLUMNS = 512  # that one thread takes down the rows together, in vector registers


@parallel
def mandelbrot(x, y, limit):
    out = np.empty((y.size, x.size), np.int64)
    for turn in prange(y.size):
        row = turn * 37 % y.size  # so that each thread gets rows from all over
        for column in range(x.size):
            a = b = 0.0
            n = 0
            while a * a + b * b < 4 and n < limit:
                a, b, n = a * a - b * b + x[column], 2 * a * b + y[row], n + 1
            out[row, column] = n
    return out


@parallel
def implied_volatility(price, spot, strike, years):
    out = np.empty_like(price)
    for i in prange(price.size):
        ratio, root = strike[i] * math.exp(-RATE * years[i]) / spot[i], math.sqrt(years[i])
        moneyness, target = -math.log(ratio), price[i] / spot[i]
        volatility, change, steps = max(math.sqrt(2 * abs(moneyness) / years[i]), 0.01), 1.0, 0
        while abs(change) > TOLERANCE and steps < MOST_STEPS:
            spread = volatility * root
            d = moneyness / spread + spread / 2
            value = (math.erfc(-d / math.sqrt(2)) - ratio * math.erfc((spread - d) / math.sqrt(2))) / 2
            change = (value - target) / (root * math.exp(-d * d / 2) / math.sqrt(2 * math.pi))
            volatility, steps = volatility - change, steps + 1
        out[i] = volatility if abs(change) <= TOLERANCE else np.nan
    return out


@parallel
def tridiagonal_rows(a, b, c, d):
    out = np.empty_like(d)
    for i in prange(len(d)):
        upper = np.empty(d.shape[1])
        u = x = 0.0
        for t in range(d.shape[1]):
            pivot = b[i, t] - a[i, t] * u
            upper[t] = u = c[i, t] / pivot
            out[i, t] = x = (d[i, t] - a[i, t] * x) / pivot
        for t in range(d.shape[1] - 2, -1, -1):
            out[i, t] = x = out[i, t] - upper[t] * x
    return out


@parallel
def tridiagonal_columns(a, b, c, d):
    out = np.empty_like(d)
    for block in prange(d.shape[1] // _COLUMNS):
        columns = slice(block * _COLUMNS, (block + 1) * _COLUMNS)
        upper, x = np.zeros((len(d) + 1, _COLUMNS)), np.zeros((len(d) + 1, _COLUMNS))
        for t in range(len(d)):
            at, bt, ct, dt = a[t, columns], b[t, columns], c[t, columns], d[t, columns]
            for j in range(_COLUMNS):
                pivot = bt[j] - at[j] * upper[t, j]
                upper[t + 1, j], x[t + 1, j] = ct[j] / pivot, (dt[j] - at[j] * x[t, j]) / pivot
        later = np.zeros(_COLUMNS)
        for t in range(len(d) - 1, -1, -1):
            row = out[t, columns]
            for j in range(_COLUMNS):
                row[j] = later[j] = x[t + 1, j] - upper[t + 1, j] * later[j]
    return out


def _clipped(level, x):
    return min(max(0.9 * level + x, -1.0), 1.0)


def _saturating(level, x):
    return math.tanh(0.9 * level + x)


def _along_rows(step):
    step = serial(step)

    @parallel
    def run(x):
        out = np.empty_like(x)
        for i in prange(len(x)):
            level = 0.0
            for t in range(x.shape[1]):
                out[i, t] = level = step(level, x[i, t])
        return out

    return run


def _down_columns(step):
    step = serial(step)

    @parallel
    def run(x):
        out = np.empty_like(x)
        for block in prange(x.shape[1] // _COLUMNS):
            columns, levels = slice(block * _COLUMNS, (block + 1) * _COLUMNS), np.zeros(_COLUMNS)
            for t in range(len(x)):
                given, row = x[t, columns], out[t, columns]
                for j in range(_COLUMNS):
                    row[j] = levels[j] = step(levels[j], given[j])
        return out

    return run


def _alone(step, compiled=serial):
    step = compiled(step)

    @compiled
    def run(x):
        out, level = np.empty_like(x), 0.0
        for t in range(x.size):
            out[t] = level = step(level, x[t])
        return out

    return run


clipped_rows, saturating_rows = map(_along_rows, (_clipped, _saturating))
clipped_columns, saturating_columns = map(_down_columns, (_clipped, _saturating))
clipped_alone, saturating_alone = map(_alone, (_clipped, _saturating))
clipped_alone_with_fma = clipped_alone
clipped_alone_exactly = _alone(_clipped, njit)  # without fastmath, it rounds as NumPy and we do
