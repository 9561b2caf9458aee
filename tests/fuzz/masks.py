"""Templates for what the data places: masks, searches and histograms.

Weights are small whole numbers, whose sums are the same in any order.
"""

PHRASES = {
    "chosen": "where={$mask|($t > 0)}",
    "table": "xp.cummax(xp.ravel({$like|$t})[:$extent])",
    "reals": "{$double|xp.astype($x.real, 'float32')|$whole}",
    "weights": "xp.astype(xp.astype($like.real, 'uint8') % 4, '{float64|int32|bool}')",
    "labels": "xp.astype($whole % {7|2|100}, '{int64|uint8|int16}')",
    "bins": "{5|1|49|[-1, 0, 0, 2.5, 4]}",
    "range": "{(-2, 3)|None|(0.1, 0.7)|(1, 1)}",
}

MASKS = [
    "$new = $x[$mask]{| * 2| + 1}",
    "$new = $x[xp.any($mask, -1)]",
    "$new = xp.{sum|mean|any|all|count_nonzero}($x[$mask]{| * 2})",
    "$new = xp.{max|min}($x[$mask], initial=1)",
    "$new = xp.sum($x[xp.any($mask, -1)], axis=0$keepdims).copy()",
    "$new = xp.{sum|prod|max|min}($x, axis=$axes, $chosen, initial={1|0}).copy()",
    "$new = xp.{sum|prod|max}($x, axis=$axes, initial=1$keepdims)",
    "$new = xp.{mean|any|all}($x, axis=$axes, $chosen$keepdims).copy()",
    "$new = np.{nanmax|nanmin}($double, axis=$axes, $chosen, initial=1).copy()",
    "$new = settled(xp.{var|std}(xp.clip($double, -99, 99), $axes, $chosen)).copy()",
    "$new = {xp.nonzero|np.where}($x)[{-1|0}].copy()",
    "$new = np.{flatnonzero|argwhere}($x).copy()",
    "$new = np.extract($like, $x)",
    "$new = np.compress(xp.ravel($like)[:$few], $x, $along)",
]

TABLES = [
    "$new = xp.searchsorted($table, $x, '{left|right}')",
    "$new = np.digitize($reals, {[-1, 0, 0, 2.5]|[3, 1]|[np.nan, 1]|[]}{|, True})",
    "$new = np.interp($reals, [-2, 0, 0, 3], {[1, 4, -1, 0.1]|[0, np.inf, 1, np.nan]}{|, 7, 8|, period=4})",
    "$new = np.interp(np.array([0.5, 2, -1]) * 3, xp.arange($x.size, $on_device), xp.ravel($double))",
]

HISTOGRAMS = [
    "$new = np.bincount(xp.ravel($labels){|, xp.ravel($weights)}{|, minlength=9})",
    "$new = np.histogram($reals, $bins, (-2, 3){|, weights=$weights * 1.0|, density=True})[{0|1}]",
    "$new = np.histogram(xp.clip($whole, 0, 99) / 3, $bins, $range)[{0|1}]",
    "$new = np.histogram2d($reals.ravel(), $weights.ravel(), ($bins, 2), [(-2, 3), (0, 3)])[0].copy()",
    "$new = np.histogramdd([$reals.ravel()] * 3, (2, $bins, 3), [(-2, 3)] * 3)[0].copy()",
    "$new = xp.ones(100, '{i8|f8}', $on_device); np.{add|subtract}.at($new, $labels, $weights)",
    "$new = xp.ones(100, 'f8', $on_device); np.maximum.at($new, $labels, $weights)",
    "$new = xp.ones(100, $own_dtype, $on_device); np.{maximum|minimum}.at($new, $labels, $x)",
]
