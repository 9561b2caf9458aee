"""Pricing, risk and backtests."""

from benchmarks.numpy_programs.catalogue import program


@program(size=5000, small=15)
def binomial_tree(np, steps, spot=100.0, strike=105.0, rate=0.04, volatility=0.25):
    """An American put, rolled back through a Cox-Ross-Rubinstein tree."""
    dt = 1 / steps
    up = np.exp(volatility * np.sqrt(dt))
    chance = (np.exp(rate * dt) - 1 / up) / (up - 1 / up)
    values = np.maximum(strike - spot * up ** np.arange(-steps, steps + 1, 2), 0)
    for step in range(steps - 1, -1, -1):
        prices = spot * up ** np.arange(-step, step + 1, 2)
        values = np.exp(-rate * dt) * (chance * values[1:] + (1 - chance) * values[:-1])
        values = np.maximum(values, strike - prices)
    return (values[0],)


@program(size=100_000, small=200)
def longstaff_schwartz(np, paths, dates=50, spot=36.0, strike=40.0, rate=0.06, volatility=0.2):
    """An American put by simulation, with a regression at each date to decide on exercise."""
    dt = 1 / dates
    shocks = np.random.default_rng(0).standard_normal((dates, paths))
    prices = spot * np.exp(np.cumsum((rate - volatility**2 / 2) * dt + volatility * np.sqrt(dt) * shocks, 0))
    cash = np.maximum(strike - prices[-1], 0)
    for t in range(dates - 2, -1, -1):
        cash *= np.exp(-rate * dt)
        payoff = np.maximum(strike - prices[t], 0)
        in_money = np.flatnonzero(payoff > 0)
        fit = np.polyfit(prices[t, in_money], cash[in_money], 2)
        exercised = in_money[payoff[in_money] > np.polyval(fit, prices[t, in_money])]
        cash[exercised] = payoff[exercised]
    cash *= np.exp(-rate * dt)
    return cash.mean(), cash.std(ddof=1) / np.sqrt(paths)


@program(size=300, small=3)
def crossover_backtest(np, stocks, days=2520):
    """A grid search over pairs of moving averages, with trading costs."""

    def moving_average(x, window):
        totals = np.cumsum(x, axis=0)
        average = np.full_like(x, np.nan)
        average[window:] = (totals[window:] - totals[:-window]) / window
        return average

    prices = 50 * np.cumprod(1 + np.random.default_rng(0).normal(0.0003, 0.015, (days, stocks)), axis=0)
    returns = np.diff(prices, axis=0) / prices[:-1]
    report = []
    for fast in (5, 10, 20):
        for slow in (50, 100, 200):
            position = np.nan_to_num(np.sign(moving_average(prices, fast) - moving_average(prices, slow)))
            daily = (position[:-1] * returns - 0.0005 * np.abs(np.diff(position, axis=0))).mean(axis=1)
            wealth = np.cumprod(1 + daily)
            drawdown = 1 - wealth / np.maximum.accumulate(wealth)
            report.append((np.sqrt(252) * daily.mean() / daily.std(), drawdown.max(), wealth[-1]))
    return (np.array(report),)


@program(size=20_000, small=300)
def credit_risk(np, scenarios, loans=500, sectors=8):
    """Value at risk of a loan book, with defaults tied together by sector."""
    rng = np.random.default_rng(0)
    exposure, recovery = rng.lognormal(0, 1, loans), rng.beta(2, 3, loans)
    barrier, sector = rng.uniform(-2.8, -1.6, loans), rng.integers(0, sectors, loans)
    correlation = 0.4 + 0.6 * np.eye(sectors)
    factors = rng.standard_normal((scenarios, sectors)) @ np.linalg.cholesky(correlation).T
    worth = np.sqrt(0.25) * factors[:, sector] + np.sqrt(0.75) * rng.standard_normal((scenarios, loans))
    losses = (worth < barrier) * exposure * (1 - recovery)
    total = losses.sum(axis=1)
    at_risk = np.percentile(total, [95, 99, 99.9])
    tail = total >= at_risk[1]
    return at_risk, total[tail].mean(), losses[tail].mean(axis=0)
