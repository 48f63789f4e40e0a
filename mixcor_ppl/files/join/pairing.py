"""The in-memory step of the join: rows sorted by site become one row per variant."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..harmonization.alignment import align_alleles
from ..harmonization.codes import COMPLEMENT_SUM, POSITION_BITS, Codebook
from ..harmonization.groups import find_first_rows, find_minima, is_any_in_group, number_groups
from ..stored_table import build_rows
from .result_file import get_alleles, get_files
from .variants import CONFLICT, describe_conflicts, disambiguate_labels, resolve_variants


@dataclass
class PairingReport:
    """What `pair_rows` observed in a block."""

    counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by event and file index
    conflict_examples: dict[int, str] = field(default_factory=dict)  # by file index
    palindromic_bits: bytes = b""  # the mask of the shared A/T and C/G variants, by np.packbits

    def count(self, event: str, files: np.ndarray) -> None:
        """Record an event or a reason for dropping, given the file index of each of its rows."""
        self.counts.update({(event, j): n for j, n in enumerate(np.bincount(files).tolist())})


def pair_rows(
    rows: pa.Table, R: int, same_build: bool, codebook: Codebook, variant_columns: Sequence[str]
) -> tuple[pa.Table, PairingReport]:
    """Pair a block of complete sites from R files, align the signs, and describe the variants."""
    report = PairingReport()
    rows, variants, is_ambiguous = _assign_variants(rows, same_build, report)
    signs, alleles = _align_signs(rows, variants, report)
    labels = _choose_labels(rows, variants, is_ambiguous, codebook.allele_names)

    files, has_standard_errors = get_files(rows), "standard_error" in rows.column_names
    values = np.full((2 * R if has_standard_errors else R, len(labels)), np.nan)
    values[files, variants] = signs * rows["effect"].to_numpy()
    if has_standard_errors:
        values[R + files, variants] = rows["standard_error"].to_numpy()
    paired = build_rows(labels, values)
    if variant_columns:
        described = _describe_variants(rows, variants, alleles, same_build, codebook)
        for name in variant_columns:
            paired = paired.append_column(name, described[name])
    return paired, report


def _assign_variants(
    rows: pa.Table, same_build: bool, report: PairingReport
) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Return the retained rows, the variant of each, and whether its site was ambiguous."""
    files, alleles = get_files(rows), get_alleles(rows)
    starts_site = np.diff(rows["site"].to_numpy(), prepend=-1) != 0
    sites = np.cumsum(starts_site) - 1
    is_mismatch = align_alleles(sites, alleles).signs == 0
    has_repeated_file = is_any_in_group(sites, ~starts_site & (np.diff(files, prepend=-1) == 0))
    # The first row of a site is the reference, unless it has one allele and a later row has two.
    is_compared = is_any_in_group(sites, ~starts_site) & ~(starts_site & alleles.all(axis=0))
    report.count("read", files)
    report.count("compared", files[is_compared & ~has_repeated_file & alleles.any(axis=0)])
    report.count("mismatched", files[is_mismatch & ~has_repeated_file])

    is_ambiguous = has_repeated_file | is_any_in_group(sites, is_mismatch)
    if not is_ambiguous.any():
        return rows, sites, is_ambiguous
    indices, is_retained = np.flatnonzero(is_ambiguous), ~is_ambiguous
    variants, is_retained[indices], dropped = resolve_variants(rows.take(indices), same_build)
    for reason, mask in dropped.items():
        report.count(reason, files[indices[mask]])
    conflicts = rows.take(indices[dropped[CONFLICT]])
    report.conflict_examples = describe_conflicts(conflicts, variants[dropped[CONFLICT]])
    sites[indices] = len(rows) + variants
    return rows.filter(is_retained), number_groups(sites[is_retained]), is_ambiguous[is_retained]


def _align_signs(
    rows: pa.Table, variants: np.ndarray, report: PairingReport
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sign (n,) that aligns each row, and its alleles (2, n) after alignment.

    Signs follow the first row of the variant that has a value and a known allele.
    """
    files, alleles = get_files(rows), get_alleles(rows)
    signs, is_strand_flipped, is_palindromic = align_alleles(variants, alleles)
    is_aligned = alleles.any(axis=0)
    reference_rows = find_first_rows(variants, is_aligned)[variants]
    signs = np.where(is_aligned, signs * signs.take(reference_rows, mode="clip"), 1)
    follows_reference = is_aligned & (reference_rows < np.arange(len(rows)))

    report.count("retained", files)
    report.count("shared", files[np.bincount(variants)[variants] > 1])
    report.count("sign_flipped", files[signs < 0])
    report.count("strand_flipped", files[is_strand_flipped])
    report.count("strand_known", files[follows_reference & ~is_palindromic])
    palindromic_counts = np.bincount(variants, follows_reference & is_palindromic)
    report.palindromic_bits = np.packbits(palindromic_counts > 0).tobytes()
    alleles = np.where(signs < 0, alleles[::-1], alleles)
    return signs, np.where(is_strand_flipped, COMPLEMENT_SUM - alleles, alleles)


def _describe_variants(
    rows: pa.Table, variants: np.ndarray, alleles: np.ndarray, same_build: bool, codebook: Codebook
) -> dict[str, pa.Array]:
    """Return the columns of `Table.variants`. `alleles` (2, n) agree with the aligned signs."""

    def take(values: pa.Array, mask: np.ndarray) -> pa.Array:
        """Return `values` at each variant's first row in `mask`, or null."""
        indices = find_first_rows(variants, mask)
        return values.take(pa.array(indices, mask=indices == len(rows)))

    has_locus, files = rows["locus"].to_numpy() > 0, get_files(rows)
    if not same_build:  # the positions must be of one build
        has_locus &= files == files[has_locus].min(initial=files.max(initial=0))
    effect, other = (codebook.allele_names.take(take(pa.array(a), a > 0)) for a in alleles)
    return {
        "effect_allele": effect,
        "other_allele": other,
        "chromosome": codebook.chromosome_names.take(take(rows["chromosome"], has_locus)),
        "position": pc.bit_wise_and(take(rows["locus"], has_locus), 2**POSITION_BITS - 1),
        "alias": take(rows["alias"], rows["alias"].is_valid().to_numpy()),
    }


def _choose_labels(
    rows: pa.Table, variants: np.ndarray, is_ambiguous: np.ndarray, allele_names: pa.Array
) -> pa.Array:
    """Return a label for each variant: its first name, or else its first locus."""
    n = len(rows)
    indices = find_minima(variants, np.arange(n) + n * ~rows["has_name"].to_numpy()) % max(n, 1)
    labels, may_repeat = rows["label"].take(indices).combine_chunks(), is_ambiguous[indices]
    if not may_repeat.any():
        return labels
    unique_labels = disambiguate_labels(rows.take(indices[may_repeat]), allele_names)
    return pc.replace_with_mask(labels, pa.array(may_repeat), unique_labels)
