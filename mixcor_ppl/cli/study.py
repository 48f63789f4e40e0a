"""The data and the model arguments of `fit` and `sample`, from files of any size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mixcor_ppl as mc

from ..data.ld_scores import check_id_overlap
from ..exceptions import InputError
from ..files import Table
from ..files.column_names import format_list
from ..files.stored_table import StoredTable
from . import tables
from .groups import read_groups, validate_group_options
from .matrices import read_combinations, read_components, read_fixed_noise
from .messages import print_message, show_progress_bar
from .options import ModelOptions, ReaderOptions, StrongOptions, quote_list, split_list
from .stored_options import key_by_condition, store_reader_options

# Without --subset, a larger table is subsampled to this many entries. That keeps a fit within
# 2 GiB, and its sampling error in V near 0.003 even at 50 conditions.
MAX_ENTRIES = 5_000_000
BATCH_ENTRIES = 3_000_000  # Performance only. Entries in memory during a scan of the whole table.
_VARIANT_ID = r"rs\d{3}|[\dXY][:_]\d{3}"  # an rsid, or a chromosome and a position
_INSPECTED_ID_COUNT = 100  # Display only.


@dataclass(frozen=True)
class Study:
    """The input of `fit` and `sample`."""

    files: list[Path]
    reader: ReaderOptions
    conditions: list[str]
    data: mc.Data
    groups: np.ndarray | None
    model_arguments: dict[str, Any]  # Ulist, V, alpha and rescale
    dropped_rows: dict[str, int]  # by reason
    notes: list[str]
    strong_table: Table | None
    strong_data: mc.Data | None
    may_have_gene_rows: bool

    @property
    def strong_row_count(self) -> int:
        return 0 if self.strong_data is None else len(self.strong_data)

    def estimate(self, estimator: Callable[..., Any], **arguments: Any) -> Any:
        """Call `map_fit` or `sample` on the data, and store the reader options in its result."""
        result = estimator(self.data, **self.model_arguments, **arguments)
        return store_reader_options(result, self.files, self.reader, self.conditions)


def list_input_paths(files: list[Path], reader: ReaderOptions, model: ModelOptions) -> list[Any]:
    """Return every path that these options may cause to be read."""
    model_paths = [model.groups, model.fixed_v, *split_list(model.ulist)]
    return [*tables.list_table_paths(files, reader), *model_paths]


def read_study(
    files: list[Path],
    reader: ReaderOptions,
    model: ModelOptions,
    strong: StrongOptions,
    contrast: list[str] | None = None,
) -> Study:
    """Read the rows to fit, their groups, any strong set, and the matrices of the model."""
    validate_group_options(model)
    has_groups = model.groups is not None or model.group_by is not None
    if strong.is_top and not has_groups:
        raise InputError("--strong top needs the groups: give --group-by or --groups.")
    ld_scores = tables.read_ld_scores(reader)
    contrasts = read_combinations(contrast)
    if isinstance(contrasts, list) and len(contrasts) == 1:  # it may be a baseline, or "mean"
        contrasts = contrasts[0]

    def build_data(table: Table) -> mc.Data:
        scores = table.add_alias_scores(ld_scores)
        return mc.Data(tables.build_inputs(table, reader), ld_scores=scores, contrasts=contrasts)

    strong_table = None
    with tables.open_input(files, reader) as stored:
        indices, dropped_rows = _select_subset(stored, model, ld_scores)
        table = tables.convert_p_values(stored.read(indices), reader)
        if strong.is_top:
            strong_table = _select_top_rows(stored, reader, model, ld_scores, contrasts)
    conditions = list(stored.conditions)
    if any(strong.paths) and not strong.is_top:
        strong_reader = key_by_condition(reader, files, conditions)
        strong_table = _read_strong_files(strong, strong_reader, conditions)
        if strong_table.df is None and len(strong.strong or ()) == 1 and not strong.strong_pval:
            strong_table = replace(strong_table, df=stored.df)

    data = build_data(table)
    groups = None
    if has_groups:
        labels = read_groups(table.Bhat.index, model)
        print_message(f"{labels.nunique():,} groups, such as {labels.iloc[0]!r}")
        groups = labels.to_numpy()
    return Study(
        files=files,
        reader=reader,
        conditions=conditions,
        data=data,
        groups=groups,
        model_arguments={
            "Ulist": read_components(split_list(model.ulist), data, model.alpha),
            "V": None if model.fixed_v is None else read_fixed_noise(model.fixed_v, conditions),
            "alpha": model.alpha,
            "rescale": "auto" if model.rescale is None else model.rescale,
        },
        dropped_rows=stored.dropped | dropped_rows,
        notes=stored.notes,
        strong_table=strong_table,
        strong_data=None if strong_table is None else build_data(strong_table),
        may_have_gene_rows=not has_groups and ld_scores is None and _has_feature_ids(table),
    )


def _has_feature_ids(table: Table) -> bool:
    """Return whether the rows have ids, and these are not those of genetic variants."""
    ids = table.Bhat.index[:_INSPECTED_ID_COUNT]
    if table.variants is not None and "effect_allele" in table.variants:
        return False
    return ids.dtype.kind != "i" and not ids.astype(str).str.contains(_VARIANT_ID).any()


def _select_subset(
    stored: StoredTable, model: ModelOptions, ld_scores: pd.Series | None
) -> tuple[np.ndarray | None, dict[str, int]]:
    """Return the indices of the rows to fit (None for all), and the other rows' count by reason."""
    size = model.subset or MAX_ENTRIES // len(stored.conditions)
    if stored.rows <= size:
        return None, {}
    # Only rows with an LD score are fitted, and a GWAS has many more variants than scores.
    scored_indices = None if ld_scores is None else _find_scored_rows(stored, ld_scores)
    usable_count = stored.rows if scored_indices is None else len(scored_indices)
    indices = mc.random_rows(usable_count, size, seed=model.seed)
    if model.subset is None and usable_count > size:
        print_message(f"Using {size:,} of the {usable_count:,} rows, drawn at random (--subset)")
    counts = {
        "no LD score": stored.rows - usable_count,
        "not in the random subset": usable_count - len(indices),
    }
    if scored_indices is not None:
        indices = scored_indices[indices]
    return indices, {reason: count for reason, count in counts.items() if count}


def _find_scored_rows(stored: StoredTable, ld_scores: pd.Series) -> np.ndarray:
    masks = []
    for batch in stored.blocks(_get_batch_rows(stored)):
        masks.append(~np.isnan(tables.match_ld_scores(batch, ld_scores)))
    indices = np.flatnonzero(np.concatenate(masks))
    check_id_overlap(len(indices), stored.rows, batch.Bhat.index, ld_scores)
    return indices


def _get_batch_rows(stored: StoredTable) -> int:
    return BATCH_ENTRIES // len(stored.conditions) + 1


def _select_top_rows(
    stored: StoredTable,
    reader: ReaderOptions,
    model: ModelOptions,
    ld_scores: pd.Series | None,
    contrasts: Any,
) -> Table:
    """Return each group's row with the largest |z|, by merging batches into a running selection."""
    selected = stored.read([])
    selected_groups = None
    with show_progress_bar("top rows") as progress:
        for batch in stored.blocks(_get_batch_rows(stored), progress):
            batch = tables.convert_p_values(batch, reader)
            groups = pd.concat([selected_groups, read_groups(batch.Bhat.index, model)])
            rows = _map_frames(lambda *frames: pd.concat(frames), selected, batch)
            data = mc.Data(
                tables.build_inputs(rows, reader),
                groups=pd.factorize(groups)[0],
                ld_scores=None if ld_scores is None else tables.match_ld_scores(rows, ld_scores),
                contrasts=contrasts,
            )
            indices = mc.strong_rows(data, fdr=None)
            selected = _map_frames(methodcaller("take", indices), rows)
            selected_groups = groups.iloc[indices]
    return selected


def _map_frames(function: Callable[..., pd.DataFrame], first: Table, *others: Table) -> Table:
    """Apply `function` to each kind of frame that the tables have by row."""
    names = [name for name in ("Bhat", "Shat", "variants") if getattr(first, name) is not None]
    frames = {name: function(*(getattr(t, name) for t in (first, *others))) for name in names}
    return replace(first, **frames)


def _read_strong_files(
    strong: StrongOptions, reader: ReaderOptions, conditions: list[str]
) -> Table:
    """Read --strong with those of the input's reader options that apply to it."""
    if not strong.strong:
        raise InputError("--strong-shat and --strong-pval need the effects in --strong.")
    needs_standard_errors = reader.shat or reader.pval
    reader = replace(reader, shat=strong.strong_shat, pval=strong.strong_pval)
    if len(strong.strong) == 1:
        id_columns = [value for value in reader.id or () if "=" not in value]
        reader = ReaderOptions(
            reader.shat, reader.pval, id=id_columns, columns=quote_list(conditions)
        )
    elif len(strong.strong) == len(conditions):
        reader = replace(reader, names=quote_list(conditions))
        print_message(f"--strong: assumed to be {format_list(conditions)}, in that order")
    else:
        raise InputError(
            f"--strong takes one wide table, or {len(conditions)} result files; "
            f"got {len(strong.strong)} files."
        )
    with tables.open_input(strong.strong, reader) as stored:
        table = tables.convert_p_values(stored.read(), reader)
    if needs_standard_errors and table.Shat is None:
        raise InputError(
            "--strong needs --strong-shat or --strong-pval, because the input has standard errors."
        )
    return table
