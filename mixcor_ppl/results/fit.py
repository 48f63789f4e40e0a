"""`Fit`, the result of `map_fit`, and its use as the `V` argument of another function."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from ..data.dataset import collect_inputs, standardize_inputs
from ..data.design import is_singular
from ..data.labels import (
    Labels,
    get_pair_names,
    label_matrix,
    label_table,
    label_vector,
    match_labels,
)
from ..data.matrices import Covariances, get_pattern_name, validate_correlation_matrix
from ..data.preprocessor import Preprocessor
from ..data.standardized import StandardizedData
from ..exceptions import Diagnostic, InputError, check_reliable, to_messages
from ..likelihood.linalg import get_scales, to_correlation
from .marginal_priors import MarginalPriors
from .saved_fit import read_fit_fields, write_fit
from .starts import Rescale, Start
from .summary import format_summary, summarize_fit
from .unit_noise import floor_noise_at_unit


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The maximum of the penalised likelihood. Results have labels if the data had.

    A fit is immutable, and its arrays are read-only.

    Attributes
    ----------
    rho, V, scale, pi, Ulist, prior, starts, n_iter, V_range, doubts
        See each property.
    loglik, objective : float
        The log-likelihood, and the same plus the penalty on the weights. With LD scores, each
        row's term is weighted.
    trace : array
        The objective on the full data, initially and after each iteration.
    converged : bool
    status : str
        "global" if several starts converged to within 1e-4 of one objective, "local" if they did
        not, and "unchecked" after a single start.
    n_rows, n_empty, n_unscored, n_missing, n_placeholders : int
        The numbers of rows used; of rows with nothing observed; of rows without an LD score; of
        missing values in the rows used; and of placeholders that were treated as missing.
    """

    noise: np.ndarray  # (R, R): V times the scales; with contrasts, that of a typical row
    weights: np.ndarray  # (K,)
    matrices: np.ndarray  # (K, R, R)
    components: tuple[str, ...]
    concentration: np.ndarray  # (K,)
    preprocessor: Preprocessor
    rescale: Rescale  # False if V was given or the reference algorithm ran
    rescaled: np.ndarray  # (R,): whether each column's noise scale was estimated
    V_fixed: bool
    V_bounds: np.ndarray | None  # (2, R, R): the identification bounds, if V is not determined
    loglik: float
    objective: float
    trace: np.ndarray
    converged: bool
    status: str
    runs: tuple[Start, ...]
    diagnostics: tuple[Diagnostic, ...]
    n_rows: int
    n_empty: int
    n_unscored: int
    n_missing: int
    n_placeholders: int
    default_components: bool = False
    # With the default components. They are estimated on first use, since only `shrink` needs them.
    get_marginal_priors: Callable[[], MarginalPriors] | None = None
    # The (name, values) of the `read_table` options that the command reuses in `mixcor shrink`.
    reader_options: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *self.preprocessor, *(self.preprocessor.design or ())):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __getstate__(self) -> dict[str, object]:
        """Replace the rows that the marginal priors would be estimated from by the priors."""
        get_priors = self.get_marginal_priors
        return vars(self) | {"get_marginal_priors": get_priors and get_priors().get}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()  # copying and unpickling make arrays writeable

    @property
    def conditions(self) -> Labels:
        """The labels of the columns, or of the contrasts; None for an array."""
        return self.preprocessor.conditions

    @property
    def alpha(self) -> float:
        """The exponent in `effect / Shat**alpha`, which is what `Ulist` describes."""
        return self.preprocessor.alpha

    @property
    def original_noise(self) -> np.ndarray:
        """The noise covariance of the original conditions, before any contrasts are taken."""
        return self.noise if self.preprocessor.design is None else self.preprocessor.design.V

    @property
    def V(self) -> Any:
        """The correlation matrix of the noise; with contrasts, that of the original conditions."""
        conditions = self.preprocessor.original.conditions
        return label_matrix(to_correlation(self.original_noise), conditions)

    @property
    def rho(self) -> Any:
        """The correlation: a float for two conditions, and otherwise one for each pair."""
        R = len(self.original_noise)
        correlations = to_correlation(self.original_noise)[np.triu_indices(R, 1)]
        if R == 2:
            return float(correlations[0])
        pair_names = get_pair_names(self.preprocessor.original.conditions, R)
        return self._label_vector(correlations, pair_names)

    @property
    def V_range(self) -> tuple[Any, Any] | None:
        """The lower and the upper identification bound of V, if the data do not determine it."""
        if self.V_bounds is None:
            return None
        lower, upper = self.V_bounds
        return label_matrix(lower, self.conditions), label_matrix(upper, self.conditions)

    @property
    def scale(self) -> Any:
        """The standard deviation of each column's noise: 1 unless the column was rescaled."""
        conditions = self.preprocessor.original.conditions
        return self._label_vector(get_scales(self.original_noise), conditions)

    @property
    def contrasts(self) -> Any:
        """A row for each contrast and a column for each original condition, or None."""
        design = self.preprocessor.design
        if design is None or design.contrasts is None:
            return None
        index = None if self.conditions is None else list(self.conditions)
        return label_table(design.contrasts.copy(), design.conditions, index)

    @property
    def pi(self) -> Any:
        """The weight of each component."""
        return self._label_vector(self.weights, self.components)

    @property
    def prior(self) -> Any:
        """The Dirichlet parameters of the penalty."""
        return self._label_vector(self.concentration, self.components)

    @property
    def Ulist(self) -> Covariances:
        """The components by name."""
        return Covariances(
            zip(self.components, self.matrices, strict=True), self.conditions, self.alpha
        )

    @property
    def n_iter(self) -> int:
        """The number of iterations on the full data."""
        return len(self.trace) - 1

    @property
    def starts(self) -> Any:
        """A table with a row for each start: init_rho, rho, objective and seconds."""
        import pandas as pd

        return pd.DataFrame(self.runs)

    @property
    def doubts(self) -> Mapping[str, str]:
        """The message of each warning, by its code."""
        return MappingProxyType(to_messages(self.diagnostics))

    def pi_by_pattern(self) -> Any:
        """Return the weights summed over the grid, as a Series by pattern."""
        import pandas as pd

        return pd.Series(self.sum_weights_by_pattern(), name="pi")

    def sum_weights_by_pattern(self) -> dict[str, float]:
        """Return `pi_by_pattern` as a dict, without importing pandas."""
        sums: dict[str, float] = {}
        for component, weight in zip(self.components, self.weights.tolist(), strict=True):
            pattern = get_pattern_name(component)
            sums[pattern] = sums.get(pattern, 0.0) + weight
        return sums

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, atomically. `load` reads it back exactly."""
        write_fit(self, path)

    def _label_vector(self, values: np.ndarray, labels: Any) -> Any:
        return label_vector(values, labels and list(labels), self.conditions is not None)

    def __repr__(self) -> str:
        return format_summary(summarize_fit(self), interval="", extra_fields={})


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote, in this release or an earlier one.

    Raises
    ------
    ValueError
        If the file is not a saved fit, is damaged, or has a later version of the format.
    """
    return Fit(**read_fit_fields(path))


def standardize_for_noise(V: Any, Z: Any, Shat: Any, df: Any, alpha: Any) -> StandardizedData:
    """Standardize a public function's data, which depends on `V` with contrasts or a singular V."""
    if V is not None:
        inputs = collect_inputs(Z, Shat, df, alpha)
        noise = _resolve_noise(V, inputs.table.values.shape[1], inputs.table.columns)
        if is_singular(noise):  # a common factor preserves the linear relations of the columns
            return inputs.fit_transform(noise / min(noise.diagonal().min(), 1))
        if inputs.has_design(noise):
            return inputs.fit_transform(floor_noise_at_unit(noise))
    return standardize_inputs(Z, Shat, df, alpha)


def get_fixed_noise(data: StandardizedData, V: Any) -> np.ndarray | None:
    """Return the noise covariance of data from `standardize_for_noise`; None if it is unknown."""
    if data.preprocessor.design is not None:
        return data.preprocessor.design.noise
    return None if V is None else _resolve_noise(V, data.R, data.preprocessor.conditions)


def _resolve_noise(V: Any, R: int, conditions: Labels) -> np.ndarray:
    """Return the noise covariance (R, R) for a `V` that is a correlation, a matrix or a fit."""
    if not isinstance(V, Fit):
        return validate_correlation_matrix(V, R, conditions, allow_scales=True, allow_singular=True)
    check_reliable(V.diagnostics, V.V_fixed, "be given as `V`")
    noise = V.original_noise
    fitted_conditions = V.preprocessor.original.conditions
    if conditions is not None and fitted_conditions is not None:
        order = match_labels(fitted_conditions, conditions, "The fit given as `V`", "Z")
        return noise[np.ix_(order, order)]
    if len(noise) != R:
        raise InputError(f"The fit given as `V` has {len(noise)} conditions, but `Z` has {R}.")
    return noise
