"""The volatilities that a million option prices imply, by Newton's method.

Each option takes as many steps as it needs. The first guess, the loop and the final check are one kernel,
which reads NumPy's arrays where they lie.
"""

import math

import numpy as np

import lazyexpr as lx

RATE, TOLERANCE, MOST_STEPS = 0.02, 1e-9, 40


def black_scholes(volatility, moneyness, ratio, root):
    """A call's price over the spot, and its slope. `ratio` is the discounted strike over the spot."""
    spread = volatility * root
    d = moneyness / spread + spread / 2
    price = lx.ndtr(d) - ratio * lx.ndtr(d - spread)
    return price, root * np.exp(d * d * -0.5) * (1 / math.sqrt(2 * math.pi))


@lx.fuse
def implied_volatility(price, spot, strike, years):
    """NaN where Newton's method finds none."""
    ratio, root, target = strike * np.exp(-RATE * years) / spot, np.sqrt(years), price / spot
    moneyness = -np.log(ratio)

    def unsettled(volatility, change, steps):
        return (abs(change) > TOLERANCE) & (steps < MOST_STEPS)

    def improve(volatility, change, steps):
        value, slope = black_scholes(volatility, moneyness, ratio, root)
        change = (value - target) / slope
        return volatility - change, change, steps + 1

    # From the point of inflection, every step is towards the root.
    guess = np.maximum(np.sqrt(2 * abs(moneyness) / years), 0.01)
    volatility, change, _ = lx.while_loop(unsettled, improve, (guess, 1.0, 0))
    return np.where(abs(change) <= TOLERANCE, volatility, np.nan)


def market(count):
    """Random volatilities, and the arguments that imply them."""
    rng = np.random.default_rng(0)
    volatility, spot, strike, years = (
        rng.uniform(*limits, count) for limits in [(0.15, 0.6), (90, 110), (80, 120), (0.25, 2)]
    )
    ratio = strike * np.exp(-RATE * years) / spot
    price, _ = black_scholes(volatility, -np.log(ratio), ratio, np.sqrt(years))
    return volatility, (np.asarray(price * spot), spot, strike, years)


if __name__ == "__main__":
    true, quotes = market(1_000_000)
    found = implied_volatility(*quotes)
    print(f"largest error in {found.size:,} volatilities: {abs(found - true).max():.1e}")
