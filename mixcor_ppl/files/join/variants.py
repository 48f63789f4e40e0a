"""Resolution of ambiguous sites: those with several rows in one file, or mismatched alleles.

The n rows have the columns that `ResultFile.read` describes, and `site` and `has_name`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..harmonization.alignment import align_alleles
from ..harmonization.codes import COMPLEMENT_SUM, POSITION_BITS, is_single_base
from ..harmonization.groups import find_minima, is_any_in_group, is_repeat, number_groups
from .result_file import ROW_BITS, get_alleles, get_files

# The reasons for dropping a row, as keys of `Table.dropped`.
DUPLICATE = "repeated row"
CONFLICT = "same id, different values"
MISMATCH = "alleles do not match"


def resolve_variants(
    rows: pa.Table, same_build: bool
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Split sites into variants that have at most one row in each file.

    Return each row's variant, the mask of the retained rows, and the masks of the rows that count
    as dropped, by reason. Rows that conflict with each other share a variant.
    """
    files, keys = get_files(rows), _build_keys(rows)
    is_copy = _find_copies(rows, keys)
    variants = _split(rows["site"].to_numpy(), np.arange(len(rows)) + 1, is_copy)
    order = ["locus", "allele_pair"] if same_build else ["allele_pair", "locus"]
    order += ["name", "allele_order", "label"]
    variants = _split_repeated_variants(variants, files, [keys[name] for name in order])

    # Of the rows that are still repeated, those without a value are redundant. The rest conflict.
    entries, has_value = number_groups(variants, files), ~np.isnan(rows["effect"].to_numpy())
    value_counts: np.ndarray = np.bincount(entries, has_value)[entries]
    is_copy |= ~has_value & ((value_counts > 0) | is_repeat(entries))
    is_conflict = has_value & (value_counts > 1)
    is_dropped = is_copy | is_conflict
    variants = _split(variants, entries + 1, is_dropped)

    # Different alleles under one name are an error. Under different names, they are two variants.
    signs = align_alleles(variants, get_alleles(rows)).signs
    is_mismatch = is_any_in_group(variants, (signs == 0) & ~is_dropped)
    names = keys["name"]
    has_other_name = is_any_in_group(variants, names != find_minima(variants, names)[variants])
    is_error = is_mismatch & (names > 0) & ~has_other_name
    variants = _split(variants, keys["allele_pair"], is_mismatch & ~is_error)
    counted = {DUPLICATE: is_copy, CONFLICT: is_conflict, MISMATCH: is_error & ~is_repeat(variants)}
    return variants, ~(is_dropped | is_error), counted


def _build_keys(rows: pa.Table) -> dict[str, np.ndarray]:
    """Return the integers by which a site can be split. A key of 0 or less is unknown."""
    effect, other = rows["effect_allele"].to_numpy(), rows["other_allele"].to_numpy()
    low, high = np.sort([effect, other], axis=0).astype(np.int64)
    is_snp = is_single_base(low) & is_single_base(high)
    # A pair of bases is represented on the strand where its codes are smaller.
    is_flipped = is_snp & (low + high > COMPLEMENT_SUM)
    low, high = np.where(is_flipped, [COMPLEMENT_SUM - high, COMPLEMENT_SUM - low], [low, high])
    labels = number_groups(rows["label"].to_numpy()) + 1
    return {
        "locus": rows["locus"].to_numpy(),
        "allele_pair": np.where(low > 0, (low << 31) + high, -high),
        # An insertion and a deletion at one locus may differ only in the order of their alleles.
        "allele_order": np.select([low == 0, is_snp, effect < other], [0, 1, 2], default=3),
        "label": labels,
        "name": np.where(rows["has_name"].to_numpy(), labels, 0),
    }


def _find_copies(rows: pa.Table, keys: dict[str, np.ndarray]) -> np.ndarray:
    """Return the mask of rows that repeat an earlier row, possibly with swapped alleles."""
    # A variant that its locus and alleles identify may be listed once for each of its rsids.
    labels = np.where((keys["locus"] > 0) & (keys["allele_pair"] > 0), 0, keys["label"])
    signs = np.where(rows["effect_allele"].to_numpy() < rows["other_allele"].to_numpy(), -1, 1)
    columns = [rows[n].to_numpy() for n in ("site", "standard_error") if n in rows.column_names]
    columns += [get_files(rows), keys["locus"], keys["allele_pair"], labels]
    return is_repeat(number_groups(*columns, signs * rows["effect"].to_numpy()))


def _split_repeated_variants(
    variants: np.ndarray, files: np.ndarray, keys: Sequence[np.ndarray]
) -> np.ndarray:
    """Split variants that a file has twice: first by keys known in all their rows, then by any."""
    for require_known in (True, False):
        for key in keys:
            mask = is_any_in_group(variants, is_repeat(number_groups(variants, files)))
            if require_known:
                mask &= ~is_any_in_group(variants, key <= 0)
            variants = _split(variants, key, mask)
    return variants


def _split(variants: np.ndarray, key: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Renumber the variants, so that rows in `mask` that differ in `key` are separate."""
    return number_groups(variants, np.where(mask, key, 0))


def describe_conflicts(conflicts: pa.Table, variants: np.ndarray) -> dict[int, str]:
    """Return, for each file, the first id that has two different values, and its rows."""
    examples, row_numbers = {}, conflicts["row_key"].to_numpy() % 2**ROW_BITS
    for file, index in zip(*np.unique(get_files(conflicts), return_index=True), strict=True):
        first, second, *_ = row_numbers[variants == variants[index]]
        examples[file] = f"{conflicts['label'][index].as_py()!r} in rows {first} and {second}"
    return examples


def disambiguate_labels(rows: pa.Table, allele_names: pa.Array) -> pa.Array:
    """Append the alleles, then the position, then the row number to labels while they repeat."""
    labels, loci = rows["label"].combine_chunks(), rows["locus"].to_numpy()
    for suffixes in (
        [allele_names.take(rows[name].to_numpy()) for name in ("other_allele", "effect_allele")],
        [pa.array(loci % 2**POSITION_BITS, mask=loci == 0).cast(pa.string())],
        [pa.array([f"row{key % 2**ROW_BITS}" for key in rows["row_key"].to_pylist()])],
    ):
        groups = labels.dictionary_encode().indices.to_numpy()
        extended = pc.binary_join_element_wise(labels, *suffixes, ":", null_handling="skip")
        labels = pc.if_else(is_any_in_group(groups, is_repeat(groups)), extended, labels)
    return labels
