"""`Data`, and the entry points for the data arguments of the public functions."""

from typing import Any

from .alignment import validate_table
from .inputs import Inputs
from .labels import Labels, label_table, resolve_row_indices
from .standardized import StandardizedData
from .table import Table


class Data:
    """A validated copy of summary statistics. Every function accepts it as `Z`.

    Parameters
    ----------
    Z : array, data frame or the result of `read_table`, n x R
        z-scores, or effects if `Shat` is given. NaN is missing.
    Shat : table, vector or number, optional
        Standard errors. NaN or infinity makes an entry missing.
    df : table, vector or number, optional
        Degrees of freedom, if Z / Shat are t statistics.
    alpha : float, optional
        The components describe ``effect / Shat**alpha``: 0 for effects, 1 for z-scores. It is 0
        unless given, but 1 for the default components if `df` is below 60 or there are LD scores.
    pval : table, optional
        Two-sided p-values, instead of `Shat` and `df`. A p-value of 1 or an effect of 0 implies
        no standard error, and makes its entry missing.
    groups : a label for each row, optional
        Genes or LD blocks: rows may depend on each other within a group, but not between groups.
        Without them, rows may depend on their neighbours in the table.
    ld_scores : vector, or Series by id, optional
        For GWAS: each variant's LD score, as from `read_ld_scores`. A row's components scale with
        it, and its weight with the inverse. Rows without one are not fitted, but can be shrunk.
    contrasts : label, index, "mean", formulas or matrix, optional
        Model differences between the conditions: from a baseline, from the mean of all, or as the
        rows of a matrix L, or of formulas such as "a - b". A row's noise is then L S V S L', where
        V describes the original conditions, and is the identity unless a fit is given one.
    """

    def __init__(
        self,
        Z: Any,
        Shat: Any = None,
        *,
        df: Any = None,
        alpha: float | None = None,
        pval: Any = None,
        groups: Any = None,
        ld_scores: Any = None,
        contrasts: Any = None,
    ) -> None:
        if isinstance(Z, Table):
            ld_scores = Z.add_alias_scores(ld_scores)
        inputs = collect_inputs(Z, Shat, df, alpha, groups).with_p_values(pval)
        inputs = inputs.with_arguments(ld_scores=ld_scores, contrasts=contrasts)
        self._inputs = inputs.load(copy=True)
        self._standardized = self._inputs.fit_transform()

    @property
    def conditions(self) -> Labels:
        """The labels of the columns, or of the contrasts; None for an array."""
        return self._standardized.preprocessor.conditions

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of conditions."""
        return len(self), self._standardized.R

    @property
    def z(self) -> Any:
        """The z-scores, with t statistics converted and placeholders missing."""
        return label_table(self._standardized.z.copy(), self.conditions, self._standardized.index)

    def take(self, rows: Any) -> Data:
        """Return the rows that indices (as from `random_rows`), a mask or an Index select."""
        return Data(self._inputs.load(resolve_row_indices(rows, self._inputs.table, "rows")))

    def __len__(self) -> int:
        return len(self._standardized.z)

    def __repr__(self) -> str:
        given = [name for name in Inputs._fields[1:] if getattr(self._inputs, name) is not None]
        title = "Data of {:,} rows x {} conditions".format(*self.shape)
        return f"{title}, with {', '.join(given)}" if given else title


def collect_inputs(
    Z: Any, Shat: Any = None, df: Any = None, alpha: Any = None, groups: Any = None
) -> Inputs:
    """Align a public function's data arguments. The others add to what `Z` already has."""
    if isinstance(Z, Data):
        inputs = Z._inputs
    elif isinstance(Z, Inputs):
        inputs = Z
    elif isinstance(Z, Table):
        inputs = collect_inputs(Z.Bhat, Z.Shat, Z.df if df is None else None)
    else:
        inputs = Inputs(validate_table(Z, "Z"))
    return inputs.with_arguments(Shat, df, alpha, groups)


def standardize_inputs(
    Z: Any, Shat: Any = None, df: Any = None, alpha: Any = None, groups: Any = None
) -> StandardizedData:
    """Validate a public function's data arguments, and convert them to z-scores."""
    inputs = collect_inputs(Z, Shat, df, alpha, groups)
    is_cached = isinstance(Z, Data) and inputs is Z._inputs
    return Z._standardized if is_cached else inputs.fit_transform()
