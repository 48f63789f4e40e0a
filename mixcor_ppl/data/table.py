"""`Table`: the result of `read_table`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a fit of an array does not import pandas
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Table:
    """Summary statistics read from files: n rows by R conditions.

    Attributes
    ----------
    Bhat : pandas.DataFrame
        Effects or z-scores, NaN where missing. The index is the ids, as text and named ``id``;
        for a file without ids it is the row numbers, from 1 and named ``row``.
    Shat : pandas.DataFrame or None
        Standard errors with the same labels, or None if `Bhat` holds z-scores.
    dropped : dict
        The number of rows that were dropped, by reason.
    notes : list of str
        The role that was assigned to each column that was read.
    df : pandas.Series or None
        Each condition's degrees of freedom, if the p-values of a result file show that it has t
        statistics. A function that is given the table applies them, unless it is given `df`.
    variants : pandas.DataFrame or None
        For each row, as far as result files have them: `effect_allele`, to which the signs refer,
        `other_allele`, `chromosome`, `position`, and the `alias` from a second column of ids.
    """

    Bhat: pd.DataFrame
    Shat: pd.DataFrame | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    df: pd.Series | None = None
    variants: pd.DataFrame | None = None

    def add_alias_scores(self, ld_scores: Any) -> Any:
        """Extend a Series of LD scores by id to the rows that only their alias matches."""
        import pandas as pd

        from .ld_scores import index_by_id

        if self.variants is None or "alias" not in self.variants:
            return ld_scores
        if not isinstance(ld_scores, pd.Series | dict):
            return ld_scores
        scores = index_by_id(pd.Series(ld_scores))
        aliases = self.variants["alias"][scores.index.get_indexer(self.variants.index) < 0]
        added = scores.reindex(aliases).set_axis(aliases.index).dropna()
        return pd.concat([scores, added]) if len(added) else scores
