"""Row weights under which null t statistics are jointly normal, as the likelihood assumes.

Null rows with correlated denominators have too many values near zero, and too many far from it. A
fit would explain that by narrow noise and spurious effects, which bias V. The importance weight of
a row is its density if the null were normal, over its density under the true null.
"""

from dataclasses import replace

import numpy as np

from ..data.standardized import StandardizedData
from ..diagnostics.standard_error_checks import SMALL_DF_THRESHOLD
from ..likelihood.responsibilities import LOG_FLOOR, exponentiate_relative

# The weights need only each row's probability of being null, so the rows with effects are modelled
# as noise times these variances. The first is the null. A weaker effect counts as null too.
_PILOT_VARIANCES = np.array([1.0, 3, 9, 27, 81])
_PILOT_ITERATIONS = 50  # of EM, which then has the null fraction to about 0.01


def reweight_t_statistics(data: StandardizedData, noise: np.ndarray) -> StandardizedData:
    """Return the data with importance weights, for an estimate (R, R) of the noise.

    Data with many degrees of freedom need none, and a design has its own correction.
    """
    preprocessor = data.preprocessor
    if data.row_df is None or preprocessor.design is not None or preprocessor.ld_bins is not None:
        return data
    if np.median(data.row_df) >= SMALL_DF_THRESHOLD:
        return data
    # SciPy's special functions are slow to import.
    from ..data.pooled_variance import compute_copula_log_ratios, compute_distances

    variances, dimensions = _PILOT_VARIANCES[:, None], (~np.isnan(data.z)).sum(axis=1)
    log_densities = -0.5 * (
        compute_distances(data, noise) / variances + dimensions * np.log(variances)
    )
    true_null = log_densities[0] + compute_copula_log_ratios(data, noise)
    densities, _ = exponentiate_relative(np.vstack([true_null, log_densities]), LOG_FLOOR)
    normal, actual = densities[1:], np.delete(densities, 1, axis=0)

    pi = np.full(len(variances), 1 / len(variances))
    for _ in range(_PILOT_ITERATIONS):
        pi *= actual @ (1 / (pi @ actual)) / len(dimensions)
    weights = (pi @ normal) / (pi @ actual)
    return replace(data, importance_weights=weights / weights.mean())
