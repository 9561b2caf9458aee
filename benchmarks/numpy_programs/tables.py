"""Data wrangling on columns: joins, groups, gaps and logs."""

from benchmarks.numpy_programs.catalogue import program


@program(size=1_000_000, small=400)
def sales_report(np, orders):
    """Join orders to a table of products, filter them, and pivot revenue by category and month."""
    rng = np.random.default_rng(0)
    products = np.zeros(orders // 100, dtype=[("code", "i8"), ("price", "f8"), ("category", "U8")])
    products["code"] = 1000 + 7 * rng.permutation(len(products))
    products["price"] = np.round(rng.lognormal(3, 1, len(products)), 2)
    products["category"] = rng.choice(["books", "garden", "kitchen", "toys"], len(products))
    code, quantity = rng.choice(products["code"], orders), rng.integers(-1, 10, orders)
    date = np.datetime64("2023-01-01") + rng.integers(0, 365, orders).astype("timedelta64[D]")

    valid = (quantity > 0) & ~np.isin(code, products["code"][:2])
    code, quantity, date = code[valid], quantity[valid], date[valid]
    products = np.sort(products, order="code")
    row = np.searchsorted(products["code"], code)
    revenue = quantity * products["price"][row] * np.where(quantity >= 5, 0.9, 1.0)
    names, category = np.unique(products["category"], return_inverse=True)
    month = date.astype("datetime64[M]").astype(int) % 12
    pivot = np.zeros((len(names), 12))
    np.add.at(pivot, (category[row], month), revenue)
    best = np.argsort(np.bincount(row, weights=revenue))[::-1][:2]
    return pivot, pivot / pivot.sum(axis=0), products["code"][best]


@program(size=60, small=3)
def sensor_cleaning(np, sensors, days=30):
    """Readings by the minute: drop bad ones and outliers, fill the gaps, and summarise by the hour."""
    rng = np.random.default_rng(0)
    minutes = np.arange(days * 1440)
    data = 15 + 8 * np.sin(2 * np.pi * minutes / 1440)[:, None] + rng.standard_normal((len(minutes), sensors))
    data[rng.random(data.shape) < 0.02] = -999
    data[rng.random(data.shape) < 0.001] *= 10

    data[data < -100] = np.nan
    score = (data - np.nanmean(data, axis=0)) / np.nanstd(data, axis=0)
    data = np.where(np.abs(score) > 4, np.nan, data)
    missing = np.isnan(data).mean(axis=0)
    for column in data.T:
        gaps = np.isnan(column)
        column[gaps] = np.interp(minutes[gaps], minutes[~gaps], column[~gaps])
    hourly = data.reshape(-1, 60, sensors).mean(axis=1)
    daily_range = np.ptp(hourly.reshape(days, 24, sensors), axis=1)
    return missing, daily_range, np.corrcoef(hourly, rowvar=False)


@program(size=600_000, small=300)
def web_sessions(np, clicks):
    """Cut a log into sessions at pauses of half an hour, and measure them."""
    rng = np.random.default_rng(0)
    user, second = rng.integers(0, clicks // 30, clicks), rng.integers(0, 86_400, clicks)
    page = np.minimum(rng.zipf(1.6, clicks), 50)
    order = np.lexsort((second, user))
    user, second, page = user[order], second[order], page[order]
    is_first = np.r_[True, (np.diff(user) != 0) | (np.diff(second) > 1800)]
    session, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    lengths = np.diff(np.append(starts, clicks))
    durations = np.maximum.reduceat(second, starts) - second[starts]
    bought = np.zeros(len(starts), dtype=bool)
    bought[session[page == 7]] = True
    band = np.digitize(durations, [1, 600, 1800, 3600])
    conversion = np.bincount(band, weights=bought) / np.maximum(np.bincount(band), 1)
    pages, landings = np.unique(page[starts], return_counts=True)
    return conversion, np.mean(lengths == 1), np.quantile(durations, [0.5, 0.9]), pages, landings
