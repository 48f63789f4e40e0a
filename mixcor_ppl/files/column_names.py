"""The normalized column names that analysis tools use. Each tuple is in order of preference."""

import re
from collections.abc import Container, Iterable, Sequence
from functools import cache


def _split(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ROW_NAMES = ("", *_split("unnamed0 indexlevel0 nulldaskindex rownames rowname row rn index"))
# What a QTL tool tests a variant against. The other features may only annotate a variant.
PHENOTYPE = _split("moleculartraitid phenotypeid pheid")
FEATURE = PHENOTYPE + _split(
    "transcriptid featureid geneid ensemblgeneid ensemblid gene genes entrezid entrezgene entrez "
    "probeid probe feature"
)
VARIANT_COLUMNS = _split(
    "variantid variant varid id snp snpid snps rsid rsids rs rsnumber markername markerid marker "
    "hmrsid hmvariantid"
)
GENERIC_ID = _split("ids name identifier")
CONDITION = _split(
    "condition tissue celltype cluster contrast comparison trait phenotype pheno context qtlgroup "
    "timepoint treatment cohort study group"
)
CHROMOSOME = _split("chr chrom chromosome seqnames varchr hmchrom")
BASE_PAIR = _split("pos position bp genpos basepairlocation ps varfrom hmpos")
POSITION = (*BASE_PAIR, "start")
LABELS = frozenset(ROW_NAMES + FEATURE + VARIANT_COLUMNS + GENERIC_ID + CHROMOSOME) - {""}

MAP_POSITION = _split("cm mb kb poscm posmb")
COUNTS = _split(
    "n neff obsct nmiss samplesize end stop tssdistance distance masamples macount mac ac an df"
)
FREQUENCY = _split("maf af eaf freq frq a1freq effectallelefrequency info")

EFFECT = _split(
    "beta slope log2foldchange logfc log2fc avglog2fc avglogfc logfoldchanges effect effectsize "
    "estimate bhat logor logodds"
)
RATIO = _split("or oddsratio hazardratio hr")
STANDARD_ERROR = _split(
    "se slopese lfcse logorse standarderror stderr stderror sebeta betase bse seb shat stderrlogor"
)
# dream's t has different degrees of freedom in each row, so its z.std is preferred.
STATISTIC = _split("zstd z zscore zstat tstat t stat statistic")
# BOLT-LMM's effects and standard errors are those of its infinitesimal model.
P_VALUE = _split("p pval pvals pvalue pvalnominal nompval pwald pboltlmminf pboltlmm")
LOG10_P = _split("log10p mlogp mlog10p neglog10p neglog10pvalue minuslog10p log10pvalue lp")
ADJUSTED_P = _split("padj adjpval pvaladj fdr qvalue")
DIRECTION = _split("direction effectdirection directionofeffect effectsign sign dir")
# The columns in which a tool reports a failed test, and the pattern of such a field.
FAILURE_PATTERNS = {"errcode": "^[A-Z_]{5,}$", "extra": "TEST_FAIL", "converged": "(?i)^(false|0)$"}

# Numbered alleles and ALT indicate the effect allele by convention only.
FIRST_ALLELE = _split("a1 allele1")
SECOND_ALLELE = _split("a2 allele2 allele0 a0")
EFFECT_ALLELE = _split("effectallele ea testedallele codedallele") + FIRST_ALLELE
OTHER_ALLELE = _split("otherallele noneffectallele noncodedallele nea oa omitted") + SECOND_ALLELE
ALT = _split("alt altallele alternateallele alternativeallele")
REF = _split("ref refallele referenceallele")
ALLELES = EFFECT_ALLELE + OTHER_ALLELE + ALT + REF


@cache
def normalize_column_name(name: str) -> str:
    """Reduce a column name to lower-case letters and digits: ``LOG(OR)_SE`` is ``logorse``."""
    return re.sub(r"[\W_]+", "", name.lower())


def is_known_as(name: str, known_names: Container[str]) -> bool:
    """Return whether a column's normalized name is one of `known_names`."""
    return normalize_column_name(name) in known_names


def find_column(names: Sequence[str], known_names: Iterable[str]) -> str | None:
    """Return the column whose normalized name comes first in `known_names`, if there is one."""
    columns = {normalize_column_name(name): name for name in reversed(names)}
    return next((columns[key] for key in known_names if key in columns), None)


def format_list(names: Sequence[str], limit: int = 20) -> str:
    """Join the first `limit` names for a message."""
    text = ", ".join(name or "(row names)" for name in names[:limit])
    return text if len(names) <= limit else f"{text} and {len(names) - limit} more"
