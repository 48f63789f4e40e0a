"""The prior probability that a combination of the effects is 0, under each component."""

import numpy as np

from ..covariances.support import find_support
from ..data.matrices import get_pattern_name, is_null
from ..results.parameters import ComponentOrigin
from .model import ShrinkageModel

_LEARNED_PREFIXES = ("ED_", "learned_")  # of the patterns from `cov_ed` and `cov_learned`
# A combination nearly cancels under a component if its variance is below this fraction of the sum
# of its terms' variances. It is then far more often exactly 0, so it has weights of its own.
MAX_CANCELLING_VARIANCE = 2 / 3


def find_cancelling(model: ShrinkageModel, A: np.ndarray) -> np.ndarray:
    """Return whether each of A (C, R) nearly cancels under each component: (C, K + 1)."""
    preprocessor, U = model.parameters.preprocessor, model.component_set.U
    A = A * preprocessor.median_standard_errors**preprocessor.alpha
    variances = np.einsum("kcb,cb->ck", A @ U, A)
    return variances < MAX_CANCELLING_VARIANCE * (A * A) @ np.einsum("kaa->ak", U)


def select_weight_ratios(model: ShrinkageModel, A: np.ndarray | None) -> np.ndarray | None:
    """Return any `model.weight_ratios` (C, K + 1, J) of the combinations A (C, R), or the effects.

    A combination takes the weights of differences. But where a component has only one of its
    conditions, it is that condition's effect, and has that condition's probability of zero.
    """
    if (ratios := model.weight_ratios) is None:
        return None
    if A is None:
        return ratios[:-2]
    U, is_term = model.component_set.U, A != 0
    components = np.arange(len(U))
    selected = ratios[A.shape[1] + find_cancelling(model, A), components]
    has_effect = is_term[:, None] & (np.einsum("kaa->ka", U) > 0)
    of_condition = ratios[has_effect.argmax(axis=2), components]
    totals = of_condition.sum(axis=2)
    is_single = (has_effect.sum(axis=2) == 1) & (totals > 0)
    factors = selected[is_single].sum(axis=1) / totals[is_single]
    selected[is_single] = of_condition[is_single] * factors[:, None]
    has_one_term = is_term.sum(axis=1) == 1
    selected[has_one_term] = ratios[is_term[has_one_term].argmax(axis=1)]
    return selected


def find_zero_combinations(model: ShrinkageModel, A: np.ndarray | None) -> np.ndarray | None:
    """Return whether each combination A (C, R) counts as 0 under each component: (C, K + 1).

    Equal effects are learned as loadings that differ slightly. Under a pattern of low rank, that
    would make a row's difference as significant as its effect. A combination therefore counts as 0
    under a learned pattern unless it passes the test of a pattern's support.
    """
    parameters, preprocessor = model.parameters, model.parameters.preprocessor
    if A is None or parameters.is_custom_model:
        return None
    U, pi = parameters.U[0], parameters.pi.mean(axis=0)
    per_z = A * preprocessor.median_standard_errors
    per_component = A * preprocessor.median_standard_errors**preprocessor.alpha
    noise_variances = np.einsum("ca,ab,cb->c", per_z, parameters.noise.mean(axis=0), per_z)
    noise_variances = np.maximum(noise_variances, np.finfo(float).tiny)
    learned_patterns: dict[str, list[int]] = {}
    for k in np.flatnonzero((pi > 0) & ~is_null(U)).tolist():
        name = parameters.component_names[k]
        if parameters.origin is ComponentOrigin.DEFAULT or name.startswith(_LEARNED_PREFIXES):
            learned_patterns.setdefault(get_pattern_name(name), []).append(k)

    zero_mask = np.zeros((len(A), len(model.component_set)), bool)
    for members in learned_patterns.values():
        pattern = np.average(U[members], axis=0, weights=pi[members])
        row_count = parameters.row_count * pi[members].sum()
        is_supported = find_support(pattern, row_count, noise_variances, per_component)
        # A single condition has passed this test already, when the pattern was learned.
        can_cancel = np.count_nonzero(A * U[members[0]].diagonal(), axis=1) > 1
        zero_mask[:, members] = (can_cancel & ~is_supported)[:, None]
    return zero_mask
