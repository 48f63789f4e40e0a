"""`map_fit`: validate, choose the components, maximize, and diagnose."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..covariances.defaults import build_default_components
from ..covariances.learning_sample import LearningSample
from ..data.ld_scores import LDBins
from ..data.matrices import Covariances
from ..data.robust_covariance import deflate_noise, estimate_initial_noise
from ..data.standardized import StandardizedData, check_estimable
from ..diagnostics.diagnosis import Diagnosis, FitState, diagnose_fit
from ..exceptions import Diagnostic, emit_warnings
from ..results.fit import Fit, standardize_for_noise
from ..results.loading import load_parameters
from ..results.starts import Rescale, classify_starts
from ..runtime.parallel import limit_blas_threads
from ..runtime.progress import show_progress
from .alpha import choose_alpha, with_alpha
from .marginal_priors import prepare_marginal_priors
from .maximum import Maximum, find_maximum
from .options import DEFAULT_MAX_ITER, FitOptions
from .problem import Problem, Termination
from .weights import compute_penalty

# Patterns are learned, and diagnostics computed, from a subsample of at most this many rows.
MAX_SAMPLE_ROWS = 200_000


def map_fit(
    Z: Any,
    Ulist: Any = None,
    *,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
    V: Any = None,
    strong: Any = None,
    prior: Any = "nullbiased",
    init_rho: Any = None,
    rescale: Rescale = "auto",
    tol: float | None = None,
    max_iter: int = DEFAULT_MAX_ITER,
    accelerate: bool = True,
) -> Fit:
    """Estimate the noise correlation and the mixture weights by their joint posterior mode.

    Parameters
    ----------
    Z : array, data frame, `Data` or the result of `read_table`, n x R
        z-scores, or effects if `Shat` is given, of all tests or a random subset. NaN is missing.
    Ulist : dict, list or array of R x R matrices, optional
        The components, used exactly as given. By default they are chosen from the data.
    Shat, df, alpha
        As for `Data`. Without `Ulist`, the default alpha is 0, 0.5 or 1, whichever fits best.
    V : correlation matrix, number or Fit, optional
        Fix the noise at this value, and fit only the weights. A diagonal other than 1, such as
        LDSC's intercepts, gives the noise variances. It may be singular if the data obey the same
        linear relation; `Ulist` is then projected onto the effects that obey it.
    strong : `Data`, table of z-scores or the result of `read_table`, optional
        Top hits, such as each gene's best variant. The default patterns are then learned from
        these rows. V and the weights still come from `Z`.
    prior : "nullbiased", "uniform" or vector
        The Dirichlet parameters of the penalty on the weights, each at least 1.
    init_rho : number, matrix, or a list of them, optional
        The initial correlations. The default is a robust estimate, or 0 without `accelerate`.
    rescale : "auto", True or False
        Estimate the noise SDs where the data reject an SD of 1, for all columns, or for none.
        "auto" means False if `accelerate` is False, if `V` is a fit or has scales of its own, and
        if both `V` and `Ulist` are given. Otherwise, with LD scores, it means True.
    tol, max_iter
        Stop when the objective can improve by at most `tol` per correlation, or with a warning
        after `max_iter` iterations. By default `tol` is 1e-5 for a small table, and 0.05 for a
        large one. From 0.05, approximations are allowed that end about a tenth of a standard
        error from the maximum. With LD scores, `tol` is at least 0.5.
    accelerate : bool
        False runs the reference algorithm, which reproduces the published iterations.

    Warns
    -----
    MixcorWarning
        For each entry of `Fit.doubts`.
    """
    data = standardize_for_noise(V, Z, Shat, df, alpha)
    data = apply_model_defaults(data, Ulist)
    check_estimable(data, require_pairs=V is None and data.preprocessor.design is None)
    options = FitOptions.validate(
        data,
        Ulist,
        V=V,
        prior=prior,
        init_rho=init_rho,
        rescale=rescale,
        tol=tol,
        max_iter=max_iter,
        accelerate=accelerate,
        strong=strong,
    )
    fit = fit_standardized_data(data, options)
    emit_warnings(fit.diagnostics)
    return fit


@limit_blas_threads()
def apply_model_defaults(data: StandardizedData, Ulist: Any) -> StandardizedData:
    """Return the data with bins for any LD scores, and with the default alpha."""
    if data.ld_scores is not None:
        scores = data.ld_scores[data.nonempty_mask & ~np.isnan(data.ld_scores)]
        ld_bins = LDBins.from_scores(scores)
        data = replace(data, preprocessor=data.preprocessor._replace(ld_bins=ld_bins))
    if data.has_explicit_alpha or not data.preprocessor.has_standard_errors:
        return data
    if isinstance(Ulist, Covariances) and Ulist.alpha is not None:
        return with_alpha(data, Ulist.alpha)
    if Ulist is not None or not data.has_per_row_standard_errors:
        return data
    check_estimable(data, require_pairs=False)
    return with_alpha(data, choose_alpha(data, MAX_SAMPLE_ROWS))


@show_progress("Fitting")
@limit_blas_threads()
def fit_standardized_data(all_rows: StandardizedData, options: FitOptions) -> Fit:
    """Run the steps of `map_fit` on validated arguments, without issuing warnings."""
    data = all_rows.drop_unusable_rows()
    sample = data.subsample(MAX_SAMPLE_ROWS)
    if options.fixed_noise is None or options.rescale:
        initial_noise = estimate_initial_noise(sample)
    else:
        initial_noise = options.fixed_noise
    names, U = options.components or _learn_components(data, sample, initial_noise, options)
    problem = Problem.from_components(data, U, options.get_pseudocounts(names, U))
    maximum = find_maximum(problem, data, initial_noise, options)
    diagnosis = _diagnose(data, sample, U, maximum, options)
    fit = _build_fit(all_rows, data, names, problem, maximum, diagnosis, options)
    if not fit.default_components:
        return fit
    return replace(
        fit, get_marginal_priors=prepare_marginal_priors(load_parameters(fit, 1), sample)
    )


def _learn_components(
    data: StandardizedData, sample: StandardizedData, initial_noise: np.ndarray, options: FitOptions
) -> tuple[list[str], np.ndarray]:
    noise = deflate_noise(initial_noise) if options.estimates_noise else initial_noise
    strong = None
    if options.strong is not None:
        strong = LearningSample(options.strong.subsample(MAX_SAMPLE_ROWS), noise)
    return build_default_components(data, LearningSample(sample, noise), strong)


def _diagnose(
    data: StandardizedData,
    sample: StandardizedData,
    U: np.ndarray,
    maximum: Maximum,
    options: FitOptions,
) -> Diagnosis:
    result, selection = maximum.result, maximum.scale_selection
    state = FitState(
        noise=result.noise,
        U=U,
        pi=result.pi,
        V_fixed=options.fixed_noise is not None,
        has_user_components=options.components is not None,
        rescale=options.rescale,
        empirical_null=None if selection is None else selection.empirical_null.noise,
        supported_scales=None if selection is None else selection.significant_scales,
        has_dense_signal=selection is not None and selection.has_dense_signal,
    )
    diagnosis = diagnose_fit(data, sample, state)
    if result.converged:
        return diagnosis
    failure = _describe_nonconvergence(result.termination, options)
    return diagnosis._replace(diagnostics=(*diagnosis.diagnostics, failure))


def _describe_nonconvergence(termination: Termination, options: FitOptions) -> Diagnostic:
    if termination is not Termination.MAX_ITER:
        message = f"The fit has not converged: {termination.value}. Treat it as approximate."
        return Diagnostic("not_converged", message)
    alternative = "" if options.accelerate else ", or use `accelerate=True`"
    message = (
        f"The fit has not converged after {options.max_iter} iterations. "
        f"Raise `max_iter`{alternative}."
    )
    return Diagnostic("not_converged", message, threshold=options.max_iter)


def _build_fit(
    all_rows: StandardizedData,
    data: StandardizedData,
    names: list[str],
    problem: Problem,
    maximum: Maximum,
    diagnosis: Diagnosis,
    options: FitOptions,
) -> Fit:
    """Assemble the result. Its objectives are densities of the effects, not of the z-scores."""
    result, log_jacobian = maximum.result, data.log_jacobian
    objective = result.objective + log_jacobian
    starts = tuple(
        start._replace(objective=start.objective + log_jacobian) for start in maximum.starts
    )
    return Fit(
        noise=result.noise.copy(),
        weights=result.pi,
        matrices=problem.component_set.U,
        components=tuple(names),
        concentration=problem.pseudocounts + 1,
        preprocessor=data.preprocessor,
        rescale=options.rescale,
        rescaled=(result.noise.diagonal() != 1) & bool(options.rescale),
        V_fixed=options.fixed_noise is not None,
        V_bounds=diagnosis.V_bounds,
        loglik=objective - compute_penalty(problem.pseudocounts, result.pi),
        objective=objective,
        trace=np.array(result.trace) + log_jacobian,
        converged=result.converged,
        status=classify_starts(starts, result.converged, not options.accelerate),
        runs=starts,
        diagnostics=diagnosis.diagnostics,
        n_rows=len(data.z),
        n_empty=int(np.count_nonzero(~all_rows.nonempty_mask)),
        n_unscored=int(np.count_nonzero(all_rows.nonempty_mask & ~all_rows.usable_mask)),
        n_missing=data.z.size - int(data.pairwise_counts.trace()),
        n_placeholders=data.n_placeholders,
        default_components=options.components is None,
    )
