"""`ShrinkageModel`: the prior and the noise under which effects are shrunk."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..data.matrices import get_pattern_name, is_null
from ..data.pooled_variance import compute_copula_log_ratios
from ..data.standardized import StandardizedData
from ..exceptions import InputError
from ..likelihood.components import ComponentSet
from ..likelihood.weighted_dataset import WeightedDataset
from ..results.marginal_priors import ORIGINAL, VARIANT_COUNT, ZEROED
from ..results.parameters import ComponentOrigin, MixtureParameters, PerRowDraws
from ..results.unit_noise import floor_noise_at_unit, merge_covered_components
from .moments import NormalMixture
from .origin import infer_origin
from .outliers import OUTLIER_SD, add_outlier_components, compute_outlier_weight
from .posterior import BatchPosterior, map_batch_posteriors
from .separate import PRIORS_REQUIREMENT, check_fallback, compute_separate_posterior

_MIN_NULL_WEIGHT = 1e-100  # Rounding only.


class ShrinkageModel:
    """The parameters of a fit or a posterior, prepared for any number of tables.

    Attributes
    ----------
    parameters : MixtureParameters
        Except in a custom model, the noise is floored at unit and unused components are dropped.
    fitted_parameters : MixtureParameters
        The same before those changes.
    priors : MarginalPriors or None
        Under the default components, unless the fit predates them.
    is_separate : bool
        Whether each condition is shrunk by itself.
    fallback_notice : Diagnostic or None
        The explanation, if that is because V is not determined.
    """

    def __init__(self, parameters: MixtureParameters, separate: bool = False) -> None:
        self.fallback_notice = check_fallback(parameters)
        self.is_separate = separate or self.fallback_notice is not None
        get_priors = parameters.get_marginal_priors
        self.priors = priors = None if get_priors is None else get_priors()
        if separate and priors is None:
            raise InputError(f"`separate=True` needs {PRIORS_REQUIREMENT}.")
        self.fitted_parameters = parameters
        if not parameters.is_custom_model:
            parameters = _adjust_to_unit_noise(infer_origin(parameters))
        self.parameters = parameters
        self._mixture = parameters if priors is None else add_outlier_components(parameters)
        self.outlier_weight = compute_outlier_weight(OUTLIER_SD, parameters.row_count)

    @cached_property
    def component_set(self) -> ComponentSet:
        """The K components and a null, if they are the same in all draws and rows."""
        return _build_component_set(self._mixture.U[0])

    @property
    def noise_variances(self) -> np.ndarray:
        """The noise variance of each condition (R,), averaged over the draws."""
        return self.parameters.noise.mean(axis=0).diagonal()

    def check_joint(self, option: str) -> None:
        """Raise InputError if the conditions are shrunk separately, which rules out `option`."""
        if self.is_separate:
            notice = self.fallback_notice
            cause = "`separate=True` excludes it." if notice is None else notice.message
            raise InputError(f"{option} needs the joint posterior of the conditions. {cause}")

    def compute_separate_posteriors(self, data: StandardizedData) -> Iterator[NormalMixture]:
        """Yield the posterior of each condition by itself."""
        assert self.priors is not None
        for column, noise_variance in enumerate(self.noise_variances):
            yield compute_separate_posterior(data, column, noise_variance, self.priors)

    @cached_property
    def weight_ratios(self) -> np.ndarray | None:
        """The weights of any variants, over those of the K components and the null.

        The shape is (R + 2, K + 1, VARIANT_COUNT). The last two rows are for differences: those
        that do not cancel under a component, and those that do.
        """
        priors, names = self.priors, self.fitted_parameters.component_names
        if priors is None or priors.variant_weights is None:
            return None
        weights = priors.variant_weights[:, list(map(names.index, self.parameters.component_names))]
        pi, null_mask = self.parameters.pi.mean(axis=0), is_null(self.parameters.U[0])
        ratios = np.zeros((len(weights), self._mixture.pi.shape[1] + 1, VARIANT_COUNT))
        ratios[:, : len(pi)] = weights / np.where(pi > 0, pi, np.inf)[:, None]
        ratios[:, len(pi) : -1, [ORIGINAL, ZEROED]] = 0.5  # the outlier components
        ratios[:, -1] = weights[:, null_mask].sum(axis=1) / pi[null_mask].sum()
        return ratios

    def map_posteriors[Result](
        self,
        data: StandardizedData,
        rows: slice,
        function: Callable[[BatchPosterior], Result],
        entries_per_component: int = 0,
    ) -> Iterator[tuple[int, Result]]:
        """Yield a draw's index and `function(posterior)`, for each draw and each batch of `data`.

        `data` holds the `rows` of the table. `entries_per_component` is as for
        `map_batch_posteriors`.
        """
        parameters = self._mixture
        z_per_effect = data.z_per_effect
        if isinstance(parameters.noise, PerRowDraws):  # this selects the per-row kernel
            z_per_effect = np.broadcast_to(z_per_effect, data.z.shape)
        is_reused = parameters.draw_count > 1 and not parameters.is_per_row
        dataset = data.stratify(z_per_effect, cache_products=is_reused)
        null_log_ratios = self._compute_null_log_ratios(data)
        for draw in range(parameters.draw_count):
            noise, pi, U = parameters.get_draw(draw, rows)
            for group, component_set in self._group_by_components(dataset, U):
                arguments = noise, pi, null_log_ratios, function, entries_per_component
                for result in map_batch_posteriors(group, component_set, *arguments):
                    yield draw, result

    def _compute_null_log_ratios(self, data: StandardizedData) -> np.ndarray | None:
        """Return the correction (n,) of the null density for t statistics with a pooled variance.

        It may only favour the null. Under the user's components and without contrasts there is
        none, as in mashr.
        """
        parameters = self.parameters
        is_default = parameters.origin is ComponentOrigin.DEFAULT
        if data.row_df is None or not (is_default or parameters.preprocessor.design is not None):
            return None
        return np.maximum(compute_copula_log_ratios(data, parameters.noise.mean(axis=0)), 0)

    def _group_by_components(
        self, dataset: WeightedDataset, U: np.ndarray
    ) -> Iterator[tuple[WeightedDataset, ComponentSet]]:
        """Yield each group of rows that share their components in U, (K, R, R) or (n, K, R, R)."""
        if U.ndim == 3:
            is_constant = len(self._mixture.U) == 1
            yield dataset, self.component_set if is_constant else _build_component_set(U)
            return
        distinct, labels, counts = np.unique(U, axis=0, return_inverse=True, return_counts=True)
        order = np.argsort(labels.ravel()[dataset.row_indices], kind="stable")
        for matrices, positions in zip(distinct, np.split(order, counts.cumsum()), strict=False):
            yield dataset.take(positions), _build_component_set(matrices)

    def list_patterns(self) -> tuple[tuple[str, ...], np.ndarray]:
        """Return the names of the P patterns, and their membership matrix (P, K + 1).

        The components of a custom model have no names, so each is a pattern by itself.
        """
        fitted, mixture = self.fitted_parameters, self._mixture
        names, labels = ([*map(get_pattern_name, x.component_names)] for x in (fitted, mixture))
        if fitted.is_custom_model:
            names = labels = [f"component_{k + 1}" for k in range(fitted.pi.shape[-1])]
        _, _, U = mixture.get_draw(0, slice(1))
        null_mask = is_null(U if U.ndim == 3 else U[0])
        # The posterior's last component stands for all that are null.
        labels = [*labels, labels[null_mask.argmax()] if null_mask.any() else ""]
        patterns = tuple(filter(None, dict.fromkeys(names + labels)))
        return patterns, 1.0 * (np.array(patterns)[:, None] == labels)


def _build_component_set(U: np.ndarray) -> ComponentSet:
    """Append the null that `map_batch_posteriors` requires to the components (K, R, R)."""
    return ComponentSet(np.concatenate([U, np.zeros_like(U[:1])]))


def _adjust_to_unit_noise(parameters: MixtureParameters) -> MixtureParameters:
    """Floor the noise at unit, adjust the weights to that, and drop the unused components."""
    U = parameters.U[0]
    null_mask = is_null(U)
    if null_mask.all():
        raise InputError("Every component of the fit is all zeros, so there are no effects.")
    z_per_effect = parameters.preprocessor.z_per_effect
    pi = merge_covered_components(parameters.noise, U, parameters.pi, z_per_effect)
    if parameters.origin is ComponentOrigin.DEFAULT:  # its variants need the null's density
        pi = np.maximum(pi, _MIN_NULL_WEIGHT * null_mask)
    # If only the null has weight, the Bayes factor is computed from all the other components.
    used = np.flatnonzero(pi.any(axis=0) | (not pi[:, ~null_mask].any()))
    return replace(
        parameters,
        noise=floor_noise_at_unit(parameters.noise),
        pi=pi[:, used],
        U=parameters.U[:, used],
        component_names=tuple(parameters.component_names[k] for k in used),
    )
