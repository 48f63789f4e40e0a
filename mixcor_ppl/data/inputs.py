"""`Inputs`: the aligned data arguments, and the two steps that turn them into z-scores.

`fit_preprocessor` learns all that depends on the whole table. `transform` then treats the rows
independently, so that `shrink` can stream a table in batches.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import InputError
from .alignment import align_table, encode_groups
from .arrays import LazyArray, Rows, take_broadcast_rows, take_rows, to_array
from .contrast_transform import apply_design
from .contrasts import Combinations, parse_contrasts
from .design import is_singular
from .labels import LabelledArray, Labels, match_labels
from .ld_scores import align_ld_scores
from .matrices import MIN_INVERTIBLE_EIGENVALUE
from .p_values import infer_standard_errors
from .placeholders import compute_column_thresholds, compute_median_standard_errors
from .preprocessor import Preprocessor
from .relations import RelationError, check_relations, estimate_effect_basis
from .standardized import StandardizedData
from .validation import is_real
from .z_scores import standardize, validate_positive

_ALL = slice(None)


class Inputs(NamedTuple):
    """The arguments of `Data`, aligned with Z. The tables' entries may be unread and unchecked."""

    table: LabelledArray  # Z: (n, R)
    Shat: np.ndarray | LazyArray | None = None  # (1 or n, R)
    df: np.ndarray | LazyArray | None = None  # (1 or n, R)
    alpha: float | None = None
    groups: np.ndarray | None = None  # (n,)
    ld_scores: np.ndarray | None = None  # (n,)
    contrasts: Combinations | None = None
    pval: bool | None = None  # True if `Shat` was inferred from p-values

    @property
    def columns(self) -> tuple[int, Labels]:
        """The number and the labels of the contrasts, or else of the table's columns."""
        if self.contrasts is not None:
            return len(self.contrasts.matrix), self.contrasts.labels
        return self.table.values.shape[1], self.table.columns

    def has_design(self, V: np.ndarray | None) -> bool:
        """Return whether there are contrasts, or V is singular."""
        return self.contrasts is not None or (V is not None and is_singular(V))

    def with_arguments(
        self,
        Shat: Any = None,
        df: Any = None,
        alpha: Any = None,
        groups: Any = None,
        ld_scores: Any = None,
        contrasts: Any = None,
    ) -> Inputs:
        """Align and add the arguments that are not None. Without any, return this object."""
        table = self.table
        added: dict[str, Any] = {}
        if Shat is not None:
            added["Shat"] = align_table(Shat, table, "Shat")
        if df is not None:
            added["df"] = align_table(df, table, "df")
        if alpha is not None and _check_alpha(alpha) != self.alpha:
            added["alpha"] = float(alpha)
        if groups is not None:
            added["groups"] = encode_groups(groups, table)
        if ld_scores is not None:
            added["ld_scores"] = align_ld_scores(ld_scores, table)
        if contrasts is not None:
            added["contrasts"] = parse_contrasts(contrasts, table.columns, table.values.shape[1])
        for name in added:
            if getattr(self, name) is not None:
                raise InputError(f"`Z` already has `{name}`. Omit the argument.")
        return self._replace(**added) if added else self

    def with_p_values(self, pval: Any) -> Inputs:
        """Add the standard errors that two-sided p-values imply, unless `pval` is None."""
        if pval is None:
            return self
        if self.Shat is not None or self.df is not None:
            raise InputError(
                "`pval` replaces `Shat` and `df`, since a p-value accounts for both. Give the "
                "effects with either `pval`, or `Shat` and `df`."
            )
        p_values = to_array(align_table(pval, self.table, "pval"))
        return self._replace(Shat=infer_standard_errors(self.load().table, p_values), pval=True)

    def load(self, rows: Rows = _ALL, copy: bool | None = None) -> Inputs:
        """Return `rows` with the tables as float64 arrays. `copy` is as for `numpy.array`."""

        def convert(values: np.ndarray | None) -> Any:
            return None if values is None else np.array(values, dtype=float, copy=copy)

        values, columns, index = self.table
        return self._replace(
            table=LabelledArray(convert(values[rows]), columns, take_rows(index, rows)),
            Shat=convert(take_broadcast_rows(self.Shat, rows)),
            df=convert(take_broadcast_rows(self.df, rows)),
            groups=take_rows(self.groups, rows),
            ld_scores=take_rows(self.ld_scores, rows),
        )

    def fit_transform(self, V: np.ndarray | None = None) -> StandardizedData:
        """Fit a preprocessor to all rows, and transform them. V is as for `fit_preprocessor`."""
        inputs = self.load()
        data = inputs.transform(inputs.fit_preprocessor(V))
        min_df = np.nan if self.pval else np.inf
        if inputs.df is not None:
            df = to_array(inputs.df)
            min_df = float(np.median(np.where(df > 0, df, np.inf), axis=0).min())
        return replace(
            data,
            ld_scores=self.ld_scores,  # `map_fit` bins them
            min_df=min_df,
            has_explicit_alpha=self.alpha is not None,
        )

    def fit_preprocessor(self, V: np.ndarray | None = None) -> Preprocessor:
        """Learn the median standard errors, placeholder thresholds, shared df and any design.

        V (R, R), the noise of the table's columns, matters only if `has_design(V)`.
        """
        table, standard_errors, df = self._read_tables(_ALL, _ALL)
        medians = compute_median_standard_errors(table.values, standard_errors)
        thresholds = compute_column_thresholds(table.values, standard_errors, medians)
        preprocessor = Preprocessor(
            conditions=table.columns,
            alpha=self.alpha or 0.0,
            has_standard_errors=self.Shat is not None,
            has_df=df is not None,
            median_standard_errors=medians,
            placeholder_thresholds=thresholds,
            df=None if df is None else _find_shared_df(df),
        )
        if not self.has_design(V):
            return _add_denominator_correlation(preprocessor, table.values, standard_errors, df)
        if self.ld_scores is not None:
            raise InputError(
                "LD scores cannot be combined with `contrasts` or a singular `V`. Estimate V with "
                "`ld_scores`, and pass that fit as `V` with the contrasts alone."
            )
        identity = np.eye(len(medians))
        if V is None or not is_singular(V):
            return preprocessor.with_design(self.contrasts, identity if V is None else V, identity)

        original = standardize(table, standard_errors, None, preprocessor)
        try:
            fitted = preprocessor.with_design(self.contrasts, V, estimate_effect_basis(original, V))
            _check_design_relations(original, fitted)
        except RelationError:
            if self.contrasts is not None or np.linalg.eigvalsh(V)[0] < MIN_INVERTIBLE_EIGENVALUE:
                raise
            return self.fit_preprocessor()  # V is only ill-conditioned
        return fitted

    def transform(self, preprocessor: Preprocessor, rows: slice = _ALL) -> StandardizedData:
        """Return the z-scores of `rows`, with the columns in the order of `preprocessor`."""
        order = self.resolve_column_order(preprocessor)
        table, standard_errors, df = self._read_tables(rows, order)
        if df is None and preprocessor.df is not None and not self.pval:
            df = preprocessor.df[None]
        if preprocessor.design is None:
            data = standardize(table, standard_errors, df, self._adapt(preprocessor, table.columns))
        else:
            original = standardize(table, standard_errors, None, preprocessor.original)
            _check_design_relations(original, preprocessor)
            data = apply_design(original, df, preprocessor)
        return replace(
            data,
            index=take_rows(self.table.index, rows),
            groups=take_rows(self.groups, rows),
            ld_scores=None if preprocessor.ld_bins is None else take_rows(self.ld_scores, rows),
        )

    def resolve_column_order(self, preprocessor: Preprocessor) -> list[int] | slice:
        """Check that these inputs suit a fit, and return the column of each of its conditions."""
        self._check_arguments(preprocessor)
        original = preprocessor.original
        R, expected_R = self.table.values.shape[1], len(original.median_standard_errors)
        order: list[int] | slice = _ALL
        if self.table.columns is not None and original.conditions is not None:
            indices = match_labels(self.table.columns, original.conditions, "Z", "the fit")
            order = _ALL if indices == sorted(indices) else indices  # a slice avoids a copy
        elif expected_R != R:
            raise InputError(
                f"`Z` has {R} columns, but the fit has {expected_R} conditions. Give the fit's "
                "conditions, in its order."
            )
        if self.contrasts is not None:
            fitted = None if preprocessor.design is None else preprocessor.design.contrasts
            if fitted is None or not self.contrasts.matches(fitted, order):
                raise InputError(
                    "`Z` has other contrasts than the fit. Omit `contrasts` to use those of the "
                    "fit, fit these, or pass them to shrink as `combinations`."
                )
        return order

    def _check_arguments(self, preprocessor: Preprocessor) -> None:
        """Raise InputError if an argument that a fit needs is absent, or conflicts with it."""
        if self.alpha is not None and self.alpha != preprocessor.alpha:
            raise InputError(
                f"`alpha` is {self.alpha:g}, but the fit has {preprocessor.alpha:g}. Omit it."
            )
        if self.Shat is None and (preprocessor.original.z_per_effect != 1).any():
            raise InputError("The fit was made from effects and standard errors. Pass `Shat`.")
        is_z_design = preprocessor.design is not None and not preprocessor.has_standard_errors
        if self.Shat is not None and is_z_design:
            raise InputError("The fit was made without standard errors. Fit again with `Shat`.")
        if self.ld_scores is None and preprocessor.ld_bins is not None:
            raise InputError(
                "The fit was made with LD scores. Pass `ld_scores` with the data, with NaN for a "
                "variant that has none."
            )
        if self.df is None and not self.pval and preprocessor.has_df and preprocessor.df is None:
            raise InputError(
                "The fit was made from t statistics. Pass `df` (`df=inf` for z-scores)."
            )

    def _adapt(self, preprocessor: Preprocessor, conditions: Labels) -> Preprocessor:
        """Return a fit's preprocessor for this table's labels and its presence or lack of Shat."""
        preprocessor = preprocessor._replace(conditions=conditions)
        if (self.Shat is not None) == preprocessor.has_standard_errors:
            return preprocessor
        # The components are in z units, and the fit has no information on these standard errors.
        unknown = np.full(len(preprocessor.median_standard_errors), np.nan)
        return preprocessor._replace(
            alpha=1.0,
            has_standard_errors=self.Shat is not None,
            median_standard_errors=unknown,
            placeholder_thresholds=unknown,
        )

    def _read_tables(
        self, rows: slice, order: list[int] | slice
    ) -> tuple[LabelledArray, np.ndarray, np.ndarray | None]:
        """Return the effects, labelled for messages, and their positive standard errors and df."""
        loaded = self.load(rows)
        effects, columns, index = loaded.table
        if columns is not None and isinstance(order, list):
            columns = tuple(columns[j] for j in order)
        if index is None:
            index = range(len(self.table.values))[rows]
        table = LabelledArray(effects[:, order], columns, index)
        standard_errors, df = np.ones((1, effects.shape[1])), None
        if loaded.Shat is not None:
            standard_errors = validate_positive(to_array(loaded.Shat)[:, order], table, "Shat")
        if loaded.df is not None:
            df = validate_positive(to_array(loaded.df)[:, order], table, "df")
        return table, standard_errors, df


def _check_alpha(alpha: Any) -> float:
    if not (is_real(alpha) and 0 <= alpha <= 1):
        raise InputError(f"`alpha` must be in [0, 1], from effects to z-scores; got {alpha!r}.")
    return float(alpha)


def _find_shared_df(df: np.ndarray) -> np.ndarray | None:
    """Return each column's df (R,) if all rows of df (1 or n, R) agree, ignoring NaN."""
    smallest = np.fmin.reduce(df)
    return smallest if (smallest == np.fmax.reduce(df)).all() else None


def _add_denominator_correlation(
    preprocessor: Preprocessor, effects: np.ndarray, errors: np.ndarray, df: np.ndarray | None
) -> Preprocessor:
    if df is None or len(errors) == 1:
        return preprocessor
    # SciPy's special functions are slow to import.
    from .pooled_variance import estimate_denominator_correlation
    from .t_statistics import compute_row_df

    is_informative = np.isfinite(effects) & (effects != 0)  # a zero may be a placeholder
    relative = np.where(is_informative, errors, np.nan) / preprocessor.median_standard_errors
    correlation = estimate_denominator_correlation(relative, compute_row_df(df, len(effects)))
    return preprocessor._replace(denominator_correlation=correlation)


def _check_design_relations(original: StandardizedData, preprocessor: Preprocessor) -> None:
    """Check the relations of a singular V. Contrasts satisfy theirs by construction."""
    design = preprocessor.design
    if design is not None and design.contrasts is None:
        check_relations(original, design.relations / preprocessor.median_standard_errors)
