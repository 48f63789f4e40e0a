"""The posterior of one quantity (an effect or a combination) under the variants of the components.

Few patterns have a zero in the right entry, so a mixture of patterns alone would call the entries
that lack a row's effect. Under a variant, the quantity is zero or enlarged.
"""

from typing import NamedTuple

import numpy as np

from ..likelihood.responsibilities import compute_responsibilities
from ..results.marginal_priors import ENLARGEMENTS, ORIGINAL, SHIFTED, ZEROED
from .conditional import Conditional, SingleQuantity
from .moments import NormalMixture, Quantities
from .outliers import OUTLIER_SD

NO_COMPONENT = -1  # in place of the index of the outlier term's component
_SCALES = np.array([1.0, *ENLARGEMENTS, 0.0])  # the factor on the quantity, by variant


class VariantTerms(NamedTuple):
    """The posterior of a quantity, with the origin of each of its T terms."""

    mixture: NormalMixture
    components: np.ndarray  # (T,): in the kernel's order
    variants: np.ndarray  # (T,)
    conditional: Conditional


def arrange_ratios(quantities: Quantities, weight_ratios: np.ndarray) -> np.ndarray:
    """Return `weight_ratios` (C, K + 1, VARIANT_COUNT) for the components of a batch.

    Under a component without a quantity's effect, all variants equal the original, which takes
    their weight.
    """
    ratios = weight_ratios[:, quantities.posterior.component_indices]
    has_effect = quantities.find_effects()
    totals = ratios.sum(axis=2)
    ratios *= has_effect[:, :, None]
    ratios[:, :, ORIGINAL] += totals * ~has_effect
    return ratios


def compute_variant_moments(
    quantities: Quantities, weight_ratios: np.ndarray, outlier_weight: float
) -> np.ndarray:
    """Return the moments (5, C, n) of each quantity under its own mixture of variants.

    The originals differ between the quantities only in their weights, so they are summed together.
    """
    ratios = arrange_ratios(quantities, weight_ratios)
    moments = quantities.compute_moments(ratios[:, :, ORIGINAL])
    ratios[:, :, ORIGINAL] = 0
    for index, changed_ratios in enumerate(ratios):
        quantity = SingleQuantity(quantities, index)
        mixtures = [_build_outlier_term(quantity, outlier_weight)]
        if changed_ratios.any():
            mixtures.append(expand_variants(quantity, changed_ratios).mixture)
        parts, log_weights = zip(*(mixture.compute_moments() for mixture in mixtures), strict=True)
        weights, _ = compute_responsibilities(np.array([np.zeros(moments.shape[2]), *log_weights]))
        moments[:, index] = np.einsum("pmn,pn->mn", [moments[:, index], *parts], weights)
    return moments / moments[2:].sum(axis=0)


def expand_variants(quantity: SingleQuantity, ratios: np.ndarray) -> VariantTerms:
    """Return the posterior of a quantity, with a term for each variant that has weight.

    `ratios` (G + M, VARIANT_COUNT) holds each variant's weight over that of its component. The
    terms' weights are relative to the density of the row under the components.
    """
    variants, components = np.nonzero(ratios.T)  # sorted by variant
    nonzero_count, scaled_count = np.searchsorted(variants, [ZEROED, SHIFTED])
    nonzero, scaled, shifted = slice(nonzero_count), slice(scaled_count), slice(scaled_count, None)
    scales = _SCALES[variants[scaled], None]
    added = quantity.compute_added_variances(components[scaled], scales)
    conditional = quantity.conditional.take(components[scaled])

    log_weights = quantity.posterior.log_responsibilities[components]
    log_weights += np.log(ratios[components, variants])[:, None]
    log_weights[scaled] += conditional.compute_log_ratios(scales, added)
    log_weights[shifted] += quantity.compute_shifted_log_ratios(components[shifted])
    moments = conditional.take(nonzero).compute_moments(scales[nonzero], added[nonzero])
    mixture = NormalMixture(log_weights, *moments)
    return VariantTerms(mixture, components, variants, quantity.conditional)


def expand_with_outlier(
    quantity: SingleQuantity, ratios: np.ndarray, weight: float
) -> VariantTerms:
    """Return the terms of `expand_variants`, after the outlier term of this prior `weight`."""
    (log_weights, means, variances), components, variants, _ = expand_variants(quantity, ratios)
    others = log_weights, means, np.broadcast_to(variances, means.shape)
    parts = zip(_build_outlier_term(quantity, weight), others, strict=True)
    components, variants = np.append(NO_COMPONENT, components), np.append(ORIGINAL, variants)
    return VariantTerms(
        NormalMixture(*map(np.vstack, parts)), components, variants, quantity.conditional
    )


def _build_outlier_term(quantity: SingleQuantity, weight: float) -> NormalMixture:
    """Return one term: each row's most probable component, plus an outlier in the quantity."""
    posterior = quantity.posterior
    best, rows = posterior.best_components[None], np.arange(posterior.z.shape[1])
    selected = Conditional(
        *(values[best, rows if values.shape[1] > 1 else 0] for values in quantity.conditional)
    )
    is_observed = quantity.precision > 0
    scale, added = np.ones(1), OUTLIER_SD**2 / np.where(is_observed, quantity.precision, np.inf)
    log_weights = posterior.log_responsibilities[best, rows] + np.log(weight)
    log_weights += selected.compute_log_ratios(scale, added)
    return NormalMixture(log_weights, *selected.compute_moments(scale, added))
