"""Detection and reading of the keys on which result files are joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...exceptions import InputError
from .. import column_names as known
from ..column_names import find_column, format_list, is_known_as
from ..harmonization.codes import Codebook
from ..harmonization.ids import LOCUS_ID, RSID, parse_ids
from ..readers.fields import MISSING_VALUES, FieldBatch
from ..readers.source import TableSource, matches_majority

# With more ids than this per locus, the loci are those of genes or are placeholders.
_MAX_VARIANTS_PER_LOCUS = 4
# na and nan are genes of the fruit fly.
_MISSING_IDS = pa.array([text for text in (*MISSING_VALUES, "-") if text not in ("na", "nan")])
_VARIANT_NAMES = known.VARIANT_COLUMNS + known.CHROMOSOME + known.POSITION + known.ALLELES


@dataclass(frozen=True)
class KeyColumns:
    """The columns of a result file that identify a test."""

    ids: list[str]  # joined to form the label
    features: list[str]  # those of `ids` that name the gene of a QTL test
    locus: list[str]  # the chromosome and the position, or empty
    alias: list[str] = field(default_factory=list)  # another column of variant ids, or empty

    @property
    def variant(self) -> list[str]:
        """The remaining `ids`, which name the variant or whatever else is tested."""
        names = [name for name in self.ids if name not in self.features]
        return [name for name in names if not is_known_as(name, known.ALLELES)] or names

    def read(self, batch: FieldBatch, codebook: Codebook) -> tuple[dict[str, Any], np.ndarray]:
        """Return the key columns that `ResultFile.read` describes, and the ids' alleles (2, n)."""
        n = len(batch)
        labels = batch.get_ids(self.ids)
        features, chromosomes = np.zeros((2, n), np.int32)
        loci = np.zeros(n, np.int64)
        if self.features:
            features = codebook.encode_features(batch.get_ids(self.features))
        if self.locus:
            chromosomes = codebook.encode_chromosomes(batch.get_untrimmed_text(self.locus[0]))
            positions = batch.parse_numbers(self.locus[1], strict=False)
            loci = codebook.encode_loci(chromosomes, positions)

        names, id_loci, alleles = pa.nulls(n, pa.string()), loci, np.zeros((2, n), np.int32)
        if self.variant != self.locus:
            ids = labels if self.variant == self.ids else batch.get_ids(self.variant)
            names, id_chromosomes, id_loci, alleles = parse_ids(ids, codebook)
            chromosomes = np.where(loci > 0, chromosomes, id_chromosomes)
            loci = np.where(loci > 0, loci, id_loci)
            is_missing = pc.is_in(ids, _MISSING_IDS).to_numpy(zero_copy_only=False)
            if is_missing.any():  # the locus replaces a missing id
                names = pc.if_else(is_missing, None, names)
                id_loci = np.where(is_missing, loci, id_loci)
                if self.locus:
                    locus_labels = batch.filter(is_missing).get_ids(self.features + self.locus)
                    labels = pc.replace_with_mask(labels, pa.array(is_missing), locus_labels)
        aliases = batch.get_ids(self.alias) if self.alias else pa.nulls(n, pa.string())
        return {
            "feature": features,
            "name": names,
            "id_locus": id_loci,
            "locus": loci,
            "chromosome": chromosomes,
            "label": labels,
            "alias": pc.if_else(pc.is_in(aliases, _MISSING_IDS), None, aliases),
        }, alleles


def has_rsids(source: TableSource, keys: KeyColumns) -> bool:
    """Return whether most of the sampled ids are dbSNP's."""
    return matches_majority(RSID, source.fields[keys.variant[0]])


def detect_key_columns(source: TableSource, ids: list[str], are_given: bool) -> KeyColumns:
    """Add the feature and the locus to the columns `ids`, which the user may have given."""
    has_alleles = find_column(source.names, known.ALLELES) is not None
    # In a file without alleles, a column "start" is the position of a gene.
    position = find_column(source.names, known.POSITION if has_alleles else known.BASE_PAIR)
    chromosome = find_column(source.names, known.CHROMOSOME)
    locus = [chromosome, position] if chromosome and position else []
    if locus and matches_majority(r"\d+[,.\s']\d{3}", source.fields[locus[1]]):
        source.sample.parse_numbers(locus[1])  # rejects thousands separators, which lose the loci
    ids = ids or locus
    if not ids:
        raise InputError(
            f"{source.path} has no id among {format_list(source.names)}. Name it with `id`."
        )

    if locus and not is_known_as(ids[-1], known.FEATURE):
        locus_count = len(pc.unique(source.sample.get_ids(locus)))
        if len(pc.unique(source.sample.get_ids(ids[-1:]))) > _MAX_VARIANTS_PER_LOCUS * locus_count:
            locus = []
    if len(ids) == 1 and is_known_as(ids[0], known.FEATURE):
        genes = source.fields[ids[0]]
        is_qtl_file = locus and (has_alleles or 2 * len(set(genes)) < len(genes))
        if are_given or not is_qtl_file:
            return KeyColumns(ids, [], locus if has_alleles else [])
        ids = ids + locus
    features = [name for name in ids if not is_known_as(name, _VARIANT_NAMES)]
    return KeyColumns(ids, features if len(features) < len(ids) else ids[:-1], locus)


def reconcile_key_columns(
    sources: Sequence[TableSource], keys: Sequence[KeyColumns], are_given: Sequence[bool]
) -> list[KeyColumns]:
    """Adjust the keys so that the ids of all files are of one kind. Given ids are not replaced."""
    files = list(zip(sources, keys, strict=True))
    featureless_ids = [source.fields[key.variant[0]] for source, key in files if not key.features]
    are_variants = all(matches_majority(f"{RSID}|{LOCUS_ID}", ids) for ids in featureless_ids)
    needs_rsids = any(has_rsids(source, key) and not key.locus for source, key in files)
    reconciled = []
    for (source, key), is_given in zip(files, are_given, strict=True):
        if featureless_ids and key.features:
            # If the other files list variants, the gene is an annotation. Otherwise, their ids
            # are assumed to contain both the gene and the variant.
            ids = key.variant if are_variants and not is_given else key.ids
            key = replace(key, ids=ids, features=[])
        other_names = [name for name in source.names if name not in key.ids]
        rsid_names = [name for name in other_names if matches_majority(RSID, source.fields[name])]
        if needs_rsids and not is_given and not has_rsids(source, key) and rsid_names:
            key = replace(key, ids=[*key.features, rsid_names.pop(0)])
        # LD scores may be listed under the id that is not used here.
        id_names = [n for n in source.names if n not in key.ids and source.is_text(n)]
        id_names = [name for name in id_names if is_known_as(name, known.VARIANT_COLUMNS)]
        alias = ([] if has_rsids(source, key) else rsid_names) or id_names
        reconciled.append(replace(key, alias=[] if key.features else alias[:1]))
    return reconciled
