"""One small table, in the text formats that people and programs save."""

import bz2
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mixcor_ppl.files import read_table

CLEAN = "id,liver,côlon\n007,0.5,-1.25\nrs2,,2\nrs3,-3e-05,0.75\n"
VALUES = [[0.5, -1.25], [np.nan, 2], [-3e-5, 0.75]]
WITH_NA = CLEAN.replace(",,", ",NA,")
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": WITH_NA.replace(",", " "),
    "aligned": "  id  liver  côlon \n 007    0.5  -1.25 \n rs2     NA      2 \n rs3 -3e-05   0.75 ",
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "title": "Study 12, second run\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "comments": "# made 2024-01-05\n## id,a,b\n" + CLEAN + "# end\n",
    "commented header": "#" + CLEAN,
    "blank rows": CLEAN.replace("\nrs2", "\n\n,,\nrs2") + "\n\n",
    "separator at line ends": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace(",-", ",\N{MINUS SIGN}"),
    "write.csv": '"","liver","côlon"\n"007",0.5,-1.25\n"rs2",NA,2\n"rs3",-3e-05,0.75\n',
    "write.csv2": '"";"liver";"côlon"\n"007";0,5;-1,25\n"rs2";NA;2\n"rs3";-3e-05;0,75\n',
    "write.table": '"liver" "côlon"\n"007" 0.5 -1.25\n"rs2" NA 2\n"rs3" -3e-05 0.75\n',
    "row numbers": ",id,liver,côlon\n0,007,0.5,-1.25\n1,rs2,,2\n2,rs3,-3e-05,0.75\n",
    **{
        f"missing as {token}": CLEAN.replace(",,", f",{token},")
        for token in ("NA", "NaN", "-nan", "#NA", "#N/A", ".", "None", "<NA>")
    },
}


def assert_equals_clean(table):
    assert list(table.Bhat.index) == ["007", "rs2", "rs3"]
    assert list(table.Bhat.columns) == ["liver", "côlon"]
    assert_array_equal(table.Bhat, VALUES)
    assert table.Shat is None


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variant_equals_clean_table(write_file, variant):
    assert_equals_clean(read_table(write_file(VARIANTS[variant])))


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_file(write_file, suffix, codec):
    assert_equals_clean(read_table(write_file(codec.compress(CLEAN.encode()), f"z.csv.{suffix}")))


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("zst", "zstd")])
def test_concatenated_frames_as_written_by_bgzip(write_file, suffix, codec):
    frames = [pa.compress(line.encode(), codec, asbytes=True) for line in CLEAN.splitlines(True)]
    assert_equals_clean(read_table(write_file(b"".join(frames), f"z.csv.{suffix}")))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_encodings_saved_by_excel(write_file, encoding):
    assert_equals_clean(read_table(write_file(CLEAN.replace(",", "\t").encode(encoding))))
    ascii_mebibyte = "id,a\r\n" + f"{'r' * 100},-0.5\r\n" * 12_000
    path = write_file((ascii_mebibyte + "5 µM €,0.25\r\n").encode(encoding))
    assert read_table(path).Bhat.index[-1] == "5 µM €"


@pytest.mark.parametrize("id", ["g 1 2 3 4", "1|2|3|4|A", "1;2;3;4"])
def test_ids_may_contain_other_separators(write_file, id):
    table = read_table(write_file(f"id,a,b\n{id},0.1,-0.2\n{id}x,0.3,0.4\n"))
    assert table.Bhat.loc[id].tolist() == [0.1, -0.2]


def test_header_below_a_long_preamble(write_file):
    assert_equals_clean(read_table(write_file("# comment\n" * 490 + CLEAN)))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gene,0,24\ng1,0.1,-0.2\ng2,0.3,0.4\n", ["0", "24"]),
        ("gene,0.5,2.5\ng1,0.1,-0.2\ng2,0.3,0.4\n", ["0.5", "2.5"]),
        ('"0.5","2.5"\n0.1,-0.2\n0.3,0.4\n', ["0.5", "2.5"]),
        ('"","0.5","2.5"\n"g1",0.1,-0.2\n"g2",0.3,0.4\n', ["0.5", "2.5"]),
        ('"0.5" "2.5"\n"g1" 0.1 -0.2\n"g2" 0.3 0.4\n', ["0.5", "2.5"]),
        ("0.1 -0.2\n0.3 0.4\n", ["condition_1", "condition_2"]),
        ("# a b\n0.1 -0.2\n0.3 0.4\n", ["a", "b"]),
    ],
)
def test_numeric_or_missing_header(write_file, text, names):
    frame = read_table(write_file(text)).Bhat
    assert list(frame.columns) == names
    assert_array_equal(frame, [[0.1, -0.2], [0.3, 0.4]])


def test_quoted_newline_and_literal_quote_lose_no_rows(write_file):
    text = 'id,a,note\nr1,0.1,"two\nlines"\n\nr2,0.2,5" pot\nr3,0.3,x\n'
    assert read_table(write_file(text)).Bhat["a"].tolist() == [0.1, 0.2, 0.3]


UNCLOSED_QUOTE = 'id,a,note\nr1,0.1,x\nr2,0.2,"5 prime\nr3,0.3,y\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.75", "#DIV/0!"), r"row 3 \(id 'rs3'\), column 'côlon': '#DIV/0!'"),
        ("id,a\nr1,.5\nr2,+Inf\nr3,-1.\nr4,1e\n", "row 4 .*'1e' is not a number"),
        ("id;a\nr1;0,5\nr2;0,25\nr3;1.234\n", "'1.234' is not a number"),
        ("id\ta\nr1\t1,234\nr2\t-2,500\n", "decimals or thousands"),
        (CLEAN + "rs4,0.1\n", "line 5: 2 fields where the table has 3"),
        (CLEAN + ",0.1,0.2\n", "row 4: the row has no id"),
        (CLEAN + "Total,0.5,1.5\n", "summary"),
        (UNCLOSED_QUOTE, "line 3: a quote is opened"),
        (UNCLOSED_QUOTE + 'r4,0.4,"3 prime\nr5,0.5,z\n', "line 3: a quote is opened"),
        (UNCLOSED_QUOTE + "r4,0.4,z\n" * 20_000, "line 3: a quote is opened"),
        ("locus,a,b\nRS,0.5,2\nr2,0.1,-0.2\n", "lines 1 and 2 could both be the header"),
        ("r1,0.1,0.2\nr2,0.3,0.4\n", "could be a header or data"),
        ("id,a,b\nr1,0,1,0,2\nr2,-1,1,0,3\n", "numbers with commas in them need quotes"),
        ("id,a,a\nr1,0.1,0.2\n", "2 columns are named 'a'"),
        ("id,a,b\n", "no rows"),
        ("", "is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0), "usual suffix"),
    ],
    ids=range(17),
)
def test_malformed_text_error_names_the_cause(write_file, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write_file(content))


def test_unreadable_file_error_names_the_cause(write_file, tmp_path):
    (tmp_path / "empty").mkdir()
    for path, message in [
        (tmp_path / "missing.csv", "no such file"),
        (tmp_path / "empty", "is an empty directory"),
        (write_file(gzip.compress(CLEAN.encode())[:-12], "partial.csv.gz"), "truncated"),
        (write_file(CLEAN, "old.xls"), "are not read"),
        (write_file(CLEAN, "text.parquet"), "wrong suffix"),
        (write_file(CLEAN, "text.xlsx"), "wrong suffix"),
        (write_file(CLEAN, "text.rds"), "wrong suffix"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_table(path)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.tuples(st.integers(2, 12), st.integers(2, 4)),
    dialect=st.sampled_from([",.", "\t.", " .", ";.", ";,", "\t,", " ,"]),
    missing=st.sampled_from(["NA", ".", "nan"]),
    quoting=st.sampled_from([0, 1, 2]),
    index_label=st.sampled_from(["id", "locus", False]),
)
def test_pandas_output_is_read_exactly(
    tmp_path_factory, seed, shape, dialect, missing, quoting, index_label
):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 3, size=shape)
    values[:-1][rng.random(shape)[:-1] < 0.3] = np.nan
    frame = pd.DataFrame(values).rename(index="g{}".format, columns="t{}".format)
    path = tmp_path_factory.getbasetemp() / "pandas.txt"
    separator, decimal_mark = dialect
    frame.to_csv(
        path,
        sep=separator,
        decimal=decimal_mark,
        na_rep=missing,
        quoting=quoting,
        index_label=index_label,
    )
    pd.testing.assert_frame_equal(read_table(path).Bhat, frame.rename_axis("id"), check_exact=True)


def test_reading_text_imports_no_slow_package(write_file):
    code = (
        "import sys; from mixcor_ppl.files import read_table; read_table(sys.argv[1]);"
        "print({'jax', 'scipy', 'openpyxl', 'rdata', 'pyarrow.parquet'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, write_file(CLEAN)])
    assert output.strip() == b"set()"
