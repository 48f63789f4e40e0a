"""Parsing of ids into a normalized name, a locus and alleles."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .codes import ENSEMBL_VERSION, Codebook

RSID = r"^rs\d+"
# Such as 1:2007, 1:2007:SNP and chr1_2007_C_T_b38.
LOCUS_ID = (
    r"^(?i:chr)?(?P<chromosome>0?[1-9]\d?[A-Z]?|[XYZW]|MT?)[:_-](?P<position>0*[1-9]\d{0,9})"
    r"(?:[:_-](?P<ref>[ACGTacgt]+)[:_/-](?P<alt>[ACGTacgt]+))?"
    r"(?:[:_](?i:b3[678]|hg\d\d|SN[PV]|INDEL|INS|DEL|[DI](?:[:_/]?[DIR])?))?$"
)
# Such as rs7:C:T. Lower-case alleles would also match Affymetrix's 1552_a_at.
_NAME_WITH_ALLELES = r"^(?P<name>.*\d)[:_](?P<ref>[ACGT]+)[:_/](?P<alt>[ACGT]+)$"
# The groups omit what varies between files: Ensembl's version, chr, and all rsids but the first.
_VARIABLE_SPELLING = rf"{ENSEMBL_VERSION}|\bchr(\d|[XY][:_])|^(rs\d+),rs.*"


class ParsedIds(NamedTuple):
    """The contents of n ids. An id gives either a name or a locus."""

    names: pa.Array  # (n,) null for an id that is a locus
    chromosomes: np.ndarray  # (n,) 0 for an id that is a name
    loci: np.ndarray  # (n,) 0 for an id that is a name
    alleles: np.ndarray  # (2, n) the codes of ALT and REF, or 0


def parse_ids(ids: pa.Array, codebook: Codebook) -> ParsedIds:
    """Split ids into their names, loci and alleles."""
    loci, alleles = np.zeros(len(ids), np.int64), np.zeros((2, len(ids)), np.int32)
    codes = np.zeros(len(ids), np.int32)
    # Performance only: skip rsids, and parse each distinct id once. QTL files repeat variants.
    needs_parsing = pc.invert(pc.and_(pc.starts_with(ids, "rs"), pc.ascii_is_alnum(ids)))
    rows = np.flatnonzero(needs_parsing.to_numpy(zero_copy_only=False))
    if not len(rows):
        return ParsedIds(ids, codes, loci, alleles)
    encoded = ids.take(rows).dictionary_encode()
    distinct, inverse = encoded.dictionary, encoded.indices.to_numpy()

    chromosomes, positions, ref, alt = pc.extract_regex(distinct, LOCUS_ID).flatten()
    names = pc.if_else(chromosomes.is_null(), distinct, None)
    stems, name_ref, name_alt = pc.extract_regex(names, _NAME_WITH_ALLELES).flatten()
    names = pc.replace_substring_regex(pc.coalesce(stems, names), _VARIABLE_SPELLING, r"\1\2\3")

    positions = positions.fill_null("0").cast(pa.int64()).to_numpy()
    codes[rows] = codebook.encode_chromosomes(chromosomes)[inverse]
    loci[rows] = codebook.encode_loci(codes[rows], positions[inverse])
    alleles[0, rows] = codebook.encode_alleles(pc.coalesce(alt, name_alt))[inverse]
    alleles[1, rows] = codebook.encode_alleles(pc.coalesce(ref, name_ref))[inverse]
    names = pc.replace_with_mask(ids, needs_parsing, names.take(inverse))
    return ParsedIds(names, codes, loci, alleles)
