"""The join of result files: group rows by site, pair them, check the outcome and describe it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ...exceptions import InputError
from .. import column_names as known
from ..column_names import format_list, is_known_as
from ..columns.keys import has_rsids
from ..columns.options import ColumnOptions, assign_options, name_conditions
from ..harmonization.codes import Codebook
from ..long import split_conditions
from ..readers.source import TableSource
from ..scratch import Partitions, Progress
from ..stored_table import StoredTable
from .pairing import PairingReport, pair_rows
from .result_file import ResultFile, detect_result_files, exceeds_drop_limit
from .sites import SiteGrouper
from .threads import map_in_threads, scale_progress
from .variants import CONFLICT, DUPLICATE, MISMATCH

# Ids are of different kinds if the overlap is at most this fraction of the smaller file,
_MIN_OVERLAP_FRACTION = 0.1
# unless it has this many rows, which are enough for a fit.
_SUFFICIENT_OVERLAP_ROWS = 20_000
# The strand of a file's A/T and C/G variants is unknown if over this fraction of the others differ.
_MAX_STRAND_FLIP_FRACTION = 0.01
_GROUPING_TIME_FRACTION = 0.85  # Display only.


@dataclass(frozen=True)
class ResultJoin:
    """Result files: a condition for each file, GWAS-VCF trait or value of a long table's column."""

    sources: Sequence[TableSource]
    options: ColumnOptions
    names: list[str] | None  # of the conditions; for a long table, those to select
    condition_column: str | None = None

    def _detect_files(self, directory: Path) -> tuple[list[str], list[ResultFile]]:
        if self.condition_column is not None:
            split = split_conditions(self.sources[0], self.condition_column, self.names, directory)
            conditions, sources = list(split), list(split.values())
            note = f"{sources[0].path}: a long table, with conditions from {self.condition_column}"
            sources[0].notes = [*self.sources[0].notes, note]
        else:
            conditions = name_conditions(self.sources, self.names)
            sources = [
                TableSource(source.path, trait_index=index, parts=source.parts) if index else source
                for source in self.sources
                for index in range(len(source.traits) or 1)
            ]
        options = assign_options(sources, conditions, self.options)
        return conditions, detect_result_files(sources, options)

    def store(self, directory: Path, progress: Progress) -> StoredTable:
        """Join the files into scratch files in `directory`."""
        conditions, files = self._detect_files(directory)
        codebook = Codebook()
        grouper = SiteGrouper(files, codebook, directory)
        same_build = grouper.run(scale_progress(progress, 0, _GROUPING_TIME_FRACTION))

        blocks, joined = grouper.list_blocks(), Partitions(directory / "joined")
        variant_columns = _list_variant_columns(files)

        def pair_block(index: int) -> PairingReport:
            rows = grouper.pop_block(blocks[index])
            paired, report = pair_rows(rows, len(files), same_build, codebook, variant_columns)
            joined.append(index, paired)
            return report

        pairing_progress = scale_progress(progress, _GROUPING_TIME_FRACTION, 1)
        reports = map_in_threads(pair_block, range(len(blocks)), pairing_progress)
        pa.default_memory_pool().release_unused()  # for the fit that follows
        for report in reports:
            for (event, index), count in report.counts.items():
                files[index].counts[event] += count
        for index, file in enumerate(files):
            examples = [r.conflict_examples[index] for r in reports if index in r.conflict_examples]
            _check_conflicts_and_alleles(file, examples)
        _check_row_numbers(files)
        _check_overlap(files)

        dropped = sum((file.dropped for file in files), Counter[str]())
        for reason in (DUPLICATE, CONFLICT, MISMATCH):
            dropped[reason] = sum(file.counts[reason] for file in files)
        dropped["A/T or C/G on an unknown strand"] = _drop_palindromic(files, joined, reports)
        paths, row_count = list(map(joined.get_path, joined)), joined.row_counts.total()
        notes = _describe_join(files, conditions, same_build)
        df = pd.Series([file.estimator.df for file in files], conditions, name="df")
        df = df if np.isfinite(df).any() else None
        return StoredTable(paths, row_count, conditions, dict(+dropped), notes, df)


def _list_variant_columns(files: Sequence[ResultFile]) -> list[str]:
    """Return the columns of `Table.variants` that the files provide."""
    has_alleles = any(file.has_alleles for file in files)
    is_present = {
        ("effect_allele", "other_allele"): has_alleles
        and all(file.alleles.is_effect_known for file in files),
        ("chromosome", "position"): any(file.has_loci for file in files),
        ("alias",): any(file.keys.alias for file in files),
    }
    return [name for names, present in is_present.items() if present for name in names]


def _check_conflicts_and_alleles(file: ResultFile, conflict_examples: Sequence[str]) -> None:
    counts = file.counts
    if exceeds_drop_limit(counts[CONFLICT], counts["read"]):
        raise InputError(
            f"{file.source.path}: {counts[CONFLICT]:,} of {counts['read']:,} rows have a duplicate "
            f"id (from {format_list(file.keys.ids)}) with different values, such as "
            f"{conflict_examples[0]}. Keep one row per id, or name columns that are unique "
            "together with `id`. If it is a long table, give it alone, and name the "
            "column of conditions with `condition`."
        )
    if 2 * counts["mismatched"] > counts["compared"]:
        raise InputError(
            f"{file.source.path}: in {counts['mismatched']:,} of the {counts['compared']:,} rows "
            "that another file also has, the alleles do not match. The files may be on "
            "different genome builds or strands, or code alleles differently. Harmonise them, or "
            "name the right columns with `effect_allele` and `other_allele`."
        )


def _check_row_numbers(files: Sequence[ResultFile]) -> None:
    def has_row_numbers(file: ResultFile) -> bool:
        name = file.keys.ids[0]
        return is_known_as(name, known.ROW_NAMES) and file.source.is_row_counter(name)

    if all(map(has_row_numbers, files)) and len({file.counts["read"] for file in files}) > 1:
        raise InputError(
            f"{files[0].source.path} and the other files have only row numbers for ids, and differ "
            "in length. Save them with their ids, or name the column with `id`."
        )


def _check_overlap(files: Sequence[ResultFile]) -> None:
    def list_first_ids(file: ResultFile) -> list[str]:
        return file.source.sample.get_ids(file.keys.ids)[:2].to_pylist()

    if len(files) == 1:
        return
    for index, file in enumerate(files):
        shared, retained = file.counts["shared"], file.counts["retained"]
        largest_other = max(other.counts["retained"] for other in files if other is not file)
        is_small = shared <= _MIN_OVERLAP_FRACTION * min(retained, largest_other)
        if is_small and shared < _SUFFICIENT_OVERLAP_ROWS:
            other = files[index - 1]
            overlap = f"only {shared:,} of its {retained:,} ids" if shared else "no id"
            raise InputError(
                f"{file.source.path} shares {overlap} with the other files: its ids look like "
                f"{list_first_ids(file)}, and those of {other.source.path} like "
                f"{list_first_ids(other)}. Name matching columns with `id`, and use one genome "
                "build."
            )


def _drop_palindromic(
    files: Sequence[ResultFile], joined: Partitions, reports: Sequence[PairingReport]
) -> int:
    """Delete the A/T and C/G variants that have a value in a file of unknown strand; count them."""
    columns = [
        str(index)
        for index, file in enumerate(files)
        if file.counts["strand_flipped"] > _MAX_STRAND_FLIP_FRACTION * file.counts["strand_known"]
    ]
    row_count = joined.row_counts.total()
    for index, report in enumerate(reports if columns else ()):
        rows, bits = joined.pop(index), np.frombuffer(report.palindromic_bits, np.uint8)
        has_value = ~np.isnan([rows[name].to_numpy() for name in columns]).all(axis=0)
        is_palindromic = np.unpackbits(bits, count=len(rows)) == 1
        joined.append(index, rows.filter(~(is_palindromic & has_value)))
    return row_count - joined.row_counts.total()


def _describe_join(
    files: Sequence[ResultFile], conditions: Sequence[str], same_build: bool
) -> list[str]:
    """Return the notes: the columns and counts of each file, and then the assumptions made."""
    notes, unaligned, aligned_by_id = [], [], []
    for condition, file in zip(conditions, files, strict=True):
        counts = file.counts
        note = f"{file.source.path} as {condition}: {file.description}"
        if len(files) > 1:
            note += f"; overlap with the other files: {counts['shared']:,} of "
            note += f"{counts['retained']:,} rows"
        if counts["strand_flipped"]:
            note += f"; on the other strand in {counts['strand_flipped']:,} rows"
        if counts["sign_flipped"]:
            note += f"; sign flipped for swapped alleles in {counts['sign_flipped']:,} rows"
        notes += [*file.source.notes, note]
        if not file.has_alleles:
            unaligned.append(condition)
        elif not file.alleles.names and not file.keys.features:
            aligned_by_id.append(condition)
    if len(files) == 1:
        return notes
    if not same_build:
        notes.append("Shared ids differ in locus, as between genome builds: rows are paired by id")
    if len({file.estimator.has_standard_errors for file in files}) > 1:
        notes.append("Some files have only z-scores, so all conditions are read as z-scores")
    if unaligned and any(file.has_alleles or _has_variants(file) for file in files):
        notes.append(
            f"No allele columns for {format_list(unaligned)}: signs are not aligned, but taken as "
            "written"
        )
    if aligned_by_id:
        notes.append(
            f"No allele columns for {format_list(aligned_by_id)}: signs are aligned by the ids "
            "alone"
        )
    return notes


def _has_variants(file: ResultFile) -> bool:
    """Return whether the rows are variants, whose signs depend on the effect allele."""
    variant_names = set(known.VARIANT_COLUMNS) - {"id"}
    has_variant_name = any(is_known_as(name, variant_names) for name in file.keys.ids)
    return has_variant_name or bool(file.keys.locus) or has_rsids(file.source, file.keys)
