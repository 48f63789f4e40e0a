"""The default components, which are equivariant under permuting and negating the columns.

Patterns are in the z units of a row with the median standard errors until they are expanded.
"""

import numpy as np

from ..data.limits import get_max_components
from ..data.preprocessor import Preprocessor
from ..data.standardized import StandardizedData
from ..likelihood.linalg import get_scales
from .canonical import build_shared_patterns, build_singletons
from .design import build_design_patterns, project_onto_design
from .grid import compute_grid_limit, expand_patterns
from .kurtosis import find_kurtosis_patterns
from .learning import learn_patterns, name_learned_patterns
from .learning_sample import LearningSample
from .patterns import (
    Patterns,
    build_rank_one,
    find_distinct,
    normalize_patterns,
    resolve_name_collisions,
)
from .polygenic import estimate_polygenic_pattern

# The grid's lower limit, in standard errors. Smaller effects are confounded with the noise.
_MIN_EFFECT_SD = 0.5**0.5
_MIN_EFFECT_SD_WITH_LD = 0.25  # LD scores separate smaller effects from the noise
PRECISE_ROW_QUANTILE = 0.8  # the lower limit is that of a row at this quantile of precision
_GRID_RATIO = 2**0.5  # of consecutive grid values, as in mashr
_MIN_GRID_STEPS = 4  # so that a fit of null rows can still shrink rows with effects
_MAX_GRID_STEPS = 24  # beyond this, the ratio increases instead
# Columns whose median standard errors differ by a larger factor may be in different units.
_MAX_STANDARD_ERROR_RATIO = 1.5
# Tests with a smaller noise SD are conservative, usually by an amount that varies between rows.
# The less conservative rows need a pattern proportional to the noise covariance, or they bias V.
_CONSERVATIVE_NOISE_SD = 0.9
# With fewer degrees of freedom, patterns learned from contrasts have spurious loadings.
_MIN_DESIGN_DF = 3


def build_default_components(
    data: StandardizedData, sample: LearningSample, strong_set: LearningSample | None = None
) -> tuple[list[str], np.ndarray]:
    """Return the names and the matrices (K, R, R), in effect units, with the null first."""
    patterns, grid = build_default_patterns(sample, strong_set), build_grid(data, sample.data)
    return _expand_in_effect_units(patterns, data.preprocessor.z_per_effect, grid)


def build_coarse_components(sample: LearningSample) -> np.ndarray:
    """Return the null and the canonical patterns at every second grid value: (K, R, R)."""
    grid, preprocessor = build_grid(sample.data, sample.data)[::2], sample.data.preprocessor
    return _expand_in_effect_units(_build_canonical(sample), preprocessor.z_per_effect, grid)[1]


def build_default_patterns(
    sample: LearningSample, strong_set: LearningSample | None = None
) -> Patterns:
    """Return the canonical and learned patterns.

    The clusters are learned from `strong_set` if it is given, and otherwise from `sample`.
    """
    preprocessor, canonical = sample.data.preprocessor, _build_canonical(sample)
    if preprocessor.design is not None and sample.data.min_df < _MIN_DESIGN_DF:
        return canonical

    clusters = learn_patterns(strong_set or sample, canonical)
    learned = name_learned_patterns(clusters + find_kurtosis_patterns(sample, clusters))
    if preprocessor.ld_bins is not None:
        learned |= estimate_polygenic_pattern(sample)
    learned = _project_patterns(resolve_name_collisions(learned, canonical), preprocessor)
    return canonical | learned


def has_unequal_units(z_per_effect: np.ndarray) -> bool:
    """Return whether effects may be shared in z units, which calls for the ``_z`` patterns."""
    return bool(z_per_effect.max() > _MAX_STANDARD_ERROR_RATIO * z_per_effect.min())


def _build_canonical(sample: LearningSample) -> Patterns:
    preprocessor = sample.data.preprocessor
    patterns = _build_unshared_patterns(sample) | _build_oriented_patterns(sample)
    patterns |= resolve_name_collisions(build_design_patterns(preprocessor), patterns)
    return _project_patterns(patterns, preprocessor)


def _build_unshared_patterns(sample: LearningSample) -> Patterns:
    R, preprocessor = sample.data.R, sample.data.preprocessor
    patterns = {"identity": np.diag(preprocessor.z_per_effect**2)}
    patterns |= build_singletons(R, preprocessor.conditions)
    if has_unequal_units(preprocessor.z_per_effect):
        patterns["identity_z"] = np.eye(R)
    if get_scales(sample.noise).min() < _CONSERVATIVE_NOISE_SD:
        patterns["noise_shaped"] = sample.noise
    return patterns


def _build_oriented_patterns(sample: LearningSample) -> Patterns:
    """Return mashr's shared patterns, with the signs in which the columns' effects covary."""
    design, z_per_effect = sample.data.preprocessor.design, sample.data.preprocessor.z_per_effect
    if sample.data.R == 2:
        signs_by_suffix = {"": np.ones(2), "_mirrored": np.array([1.0, -1.0])}
    elif design is not None and design.contrasts is not None:  # their signs are not arbitrary
        signs_by_suffix = {"": np.ones(sample.data.R)}
    else:
        signs_by_suffix = {"": sample.effect_signs}
    patterns: Patterns = {}
    for suffix, signs in signs_by_suffix.items():
        patterns |= build_shared_patterns(signs * z_per_effect, suffix)
        if has_unequal_units(z_per_effect):
            patterns |= build_shared_patterns(signs, f"{suffix}_z")
    return patterns


def _project_patterns(patterns: Patterns, preprocessor: Preprocessor) -> Patterns:
    """Project the patterns onto the span of any design, and drop zeros and duplicates."""
    if preprocessor.design is None or not patterns:
        return patterns
    names, to_z_units = list(patterns), build_rank_one(preprocessor.z_per_effect)
    P = project_onto_design(np.array(list(patterns.values())) / to_z_units, preprocessor)
    P *= to_z_units
    return {names[index]: P[index] for index in find_distinct(P)}


def build_grid(data: StandardizedData, subsample: StandardizedData) -> np.ndarray:
    """Return a geometric grid of effect SDs, in median standard errors."""
    z_per_effect = data.preprocessor.z_per_effect
    lower = _MIN_EFFECT_SD if data.preprocessor.ld_bins is None else _MIN_EFFECT_SD_WITH_LD
    lower /= max(1, np.quantile(subsample.z_per_effect / z_per_effect, PRECISE_ROW_QUANTILE))
    upper = compute_grid_limit(data, data.z_per_effect / z_per_effect)
    log_range = np.log(max(upper / lower, _GRID_RATIO**_MIN_GRID_STEPS))
    log_step = max(np.log(_GRID_RATIO), log_range / _MAX_GRID_STEPS)
    step_count = np.ceil(np.round(log_range / log_step, 9))  # a rounding error must not add a step
    return lower * np.exp(log_step * np.arange(step_count + 1))


def _expand_in_effect_units(
    patterns: Patterns, z_per_effect: np.ndarray, grid: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Expand as many of the patterns over the grid as the limit on components allows."""
    names = list(patterns)[: (get_max_components(len(z_per_effect)) - 1) // len(grid)]
    P = np.array([patterns[name] for name in names])
    P = normalize_patterns(P + P.swapaxes(1, 2))
    return expand_patterns(names, P / build_rank_one(z_per_effect), grid)
