"""`FitOptions`: the validated arguments of `map_fit`, other than the data."""

from typing import Any, NamedTuple

import numpy as np

from ..covariances.design import project_onto_design
from ..data.arrays import is_frame
from ..data.dataset import collect_inputs
from ..data.labels import to_float_array
from ..data.matrices import resolve_concentration, validate_components, validate_correlation_matrix
from ..data.standardized import StandardizedData, check_columns_observed
from ..data.validation import check_boolean, check_integer, check_nonnegative
from ..exceptions import InputError
from ..results.fit import Fit, get_fixed_noise
from ..results.starts import Rescale
from .stages import APPROXIMATE_TOLERANCE

# The tolerance of the reference algorithm. It is the default where an exact maximum is cheap: for
# tables with up to this many entries.
EXACT_TOLERANCE = 1e-5
MAX_ENTRIES_FOR_EXACT_FIT = 10_000
# The default elsewhere. Such a fit ends about a tenth of a standard error from the maximum.
INEXACT_TOLERANCE = 0.05
DEFAULT_MAX_ITER = 1000


class FitOptions(NamedTuple):
    """See `map_fit` for the fields that have the names of its parameters."""

    components: tuple[list[str], np.ndarray] | None  # the names and matrices of `Ulist`
    fixed_noise: np.ndarray | None  # (R, R), from `V` or the design
    prior: Any
    initial_V: list[np.ndarray]  # from `init_rho`; empty for the default start
    rescale: Rescale
    tol: float
    max_iter: int
    accelerate: bool
    strong: StandardizedData | None

    @classmethod
    def validate(
        cls,
        data: StandardizedData,
        Ulist: Any,
        *,
        V: Any,
        prior: Any,
        rescale: Any,
        init_rho: Any = None,
        tol: Any = None,
        max_iter: Any = DEFAULT_MAX_ITER,
        accelerate: Any = True,
        strong: Any = None,
    ) -> FitOptions:
        """Check the arguments against each other and the data, and fill in the defaults."""
        fixed_noise = get_fixed_noise(data, V)
        accelerate = check_boolean(accelerate, "accelerate")
        rescale = _resolve_rescale(rescale, accelerate and _has_unknown_scales(data, Ulist, V))
        _check_compatible(data, Ulist, fixed_noise, prior, init_rho, rescale)
        if init_rho is None and fixed_noise is None and not accelerate:
            init_rho = 0.0  # where the reference algorithm starts
        components = None
        if Ulist is not None:
            names, U = validate_components(Ulist, data.R, data.preprocessor.conditions)
            components = names, project_onto_design(U, data.preprocessor)
        options = cls(
            components=components,
            fixed_noise=fixed_noise,
            prior=prior,
            initial_V=_parse_initial_V(init_rho, data),
            rescale=rescale,
            tol=_resolve_tolerance(tol, data, init_rho is not None, accelerate),
            max_iter=check_integer(max_iter, "max_iter"),
            accelerate=accelerate,
            strong=None if strong is None else _standardize_strong_rows(strong, data, Ulist),
        )
        # Reject a bad prior now, and not after the components have been learned.
        options.get_pseudocounts(*(components or (["null"], np.zeros((1, data.R, data.R)))))
        return options

    @property
    def is_exact(self) -> bool:
        """Whether the maximum itself is sought, and not a point well within its sampling error."""
        return self.tol < INEXACT_TOLERANCE or not self.accelerate

    @property
    def estimates_noise(self) -> bool:
        """Whether V or the noise SDs are estimated."""
        return self.fixed_noise is None or bool(self.rescale)

    def get_pseudocounts(self, names: list[str], U: np.ndarray) -> np.ndarray:
        """Return the prior's Dirichlet parameters minus 1, for components U (K, R, R)."""
        concentration = resolve_concentration(self.prior, names, U)
        if concentration.min() < 1:
            raise InputError(
                f"`prior` must be at least 1 for map_fit; got prior[{concentration.argmin()}] = "
                f"{concentration.min():g}. Below 1 the objective has no maximum. Use sample for "
                "such a prior."
            )
        return concentration - 1


def _has_unknown_scales(data: StandardizedData, Ulist: Any, V: Any) -> bool:
    """Return whether the arguments leave the noise SDs to be tested.

    A study's design gives the correlation, but not the SDs that its samples realize. With the
    user's components, a given `V` is the whole noise, as in mashr.
    """
    if data.preprocessor.design is not None or isinstance(V, Fit):
        return False
    noise = get_fixed_noise(data, V)
    return noise is None or (Ulist is None and bool((noise.diagonal() == 1).all()))


def _resolve_rescale(rescale: Any, allows_test: bool) -> Rescale:
    if isinstance(rescale, bool | np.bool_):
        return bool(rescale)
    if rescale != "auto":
        raise InputError(f'`rescale` must be "auto", True or False; got {rescale!r}.')
    return "auto" if allows_test else False


def _resolve_tolerance(
    tol: Any, data: StandardizedData, has_starts: bool, accelerate: bool
) -> float:
    if tol is None:
        is_cheap = data.z.size <= MAX_ENTRIES_FOR_EXACT_FIT
        # Several starts can be seen to agree only at their exact maxima.
        tol = EXACT_TOLERANCE if is_cheap or has_starts or not accelerate else INEXACT_TOLERANCE
    tol = check_nonnegative(tol, "tol")
    if data.preprocessor.ld_bins is not None and accelerate:
        return max(tol, APPROXIMATE_TOLERANCE)  # binned LD scores are themselves approximate
    return tol


def _check_compatible(
    data: StandardizedData,
    Ulist: Any,
    fixed_noise: np.ndarray | None,
    prior: Any,
    init_rho: Any,
    rescale: Rescale,
) -> None:
    if data.preprocessor.design is not None and (rescale or init_rho is not None):
        raise InputError(
            "With `contrasts` or a singular `V` the noise is given, so `rescale=True` and "
            "`init_rho` do not apply. To estimate the noise, fit the original conditions, and pass "
            "that fit as `V`."
        )
    if fixed_noise is not None and init_rho is not None:
        raise InputError("`V` fixes the correlation, so `init_rho` does not apply. Give only one.")
    if Ulist is None and not isinstance(prior, str):
        raise InputError("A vector `prior` has one value for each component, so it needs `Ulist`.")


def _standardize_strong_rows(strong: Any, data: StandardizedData, Ulist: Any) -> StandardizedData:
    if Ulist is not None:
        raise InputError(
            "`strong` is used to learn the default patterns, which `Ulist` replaces. Give only "
            "one, or add the patterns of cov_learned to your own."
        )
    try:
        rows = collect_inputs(strong).transform(data.preprocessor).drop_unusable_rows()
        check_columns_observed(rows)
    except ValueError as error:
        raise InputError(f"`strong` must have the same form as the fitted table. {error}") from None
    return rows


def _parse_initial_V(init_rho: Any, data: StandardizedData) -> list[np.ndarray]:
    """Return a correlation matrix for a number or a matrix, or for each in a list of them."""
    if init_rho is None:
        return []
    is_list = not is_frame(init_rho) and to_float_array(init_rho, "init_rho").values.ndim in (1, 3)
    values = list(init_rho) if is_list else [init_rho]
    if not values:
        raise InputError("`init_rho` is empty. Give at least one start, or omit it.")
    conditions = data.preprocessor.conditions
    return [validate_correlation_matrix(value, data.R, conditions, "init_rho") for value in values]
