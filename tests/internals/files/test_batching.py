"""Results and memory with small batch sizes, which make small files span several batches."""

import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from mixcor_ppl.files import excel, open_table, read_blocks, read_table, write_blocks
from mixcor_ppl.files.join import sites
from mixcor_ppl.files.readers import parquet, text


def make_z_scores(row_count):
    values = np.random.default_rng(0).normal(size=(row_count, 2)).round(4)
    index = pd.Index([f"r{i}" for i in range(row_count)], name="id")
    return pd.DataFrame(values, index, ["a", "b"])


@pytest.mark.parametrize("block_rows", [1, 7, 50, 51])
def test_blocks_concatenate_to_the_table(tmp_path, monkeypatch, block_rows):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 100)
    frame, path, shat = make_z_scores(50), tmp_path / "z.csv", tmp_path / "se.parquet"
    frame.assign(note="two\nlines").to_csv(path)
    frame.abs().to_parquet(shat)
    fractions = []
    blocks = list(read_blocks(path, shat, rows=block_rows, progress=fractions.append))
    expected_sizes = [min(block_rows, 50 - start) for start in range(0, 50, block_rows)]
    assert [len(block.Bhat) for block in blocks] == expected_sizes
    assert_frame_equal(pd.concat(block.Bhat for block in blocks), frame)
    assert_frame_equal(pd.concat(block.Shat for block in blocks), frame.abs())
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize(
    ("last_line", "message"), [("x,0.1,oops", r"row 3001 \(id 'x'\)"), ("x,0.1", "line 3002")]
)
def test_error_location_is_relative_to_the_file(tmp_path, monkeypatch, last_line, message):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 1000)
    path = tmp_path / "z.csv"
    path.write_text(make_z_scores(3000).to_csv(lineterminator="\n") + last_line)
    with pytest.raises(ValueError, match=message):
        list(read_blocks(path, rows=500))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_memory_is_independent_of_row_count(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 1 << 15)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 2048)

    def measure_peak_bytes(row_count):
        path = tmp_path / f"z.{suffix}"
        write_blocks(path, [make_z_scores(row_count)])
        baseline = pa.total_allocated_bytes()
        tracemalloc.start()
        try:
            arrow_peak = max(pa.total_allocated_bytes() for _ in read_blocks(path, rows=2000))
            return arrow_peak - baseline + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(80_000) < 1.5 * measure_peak_bytes(20_000)


@pytest.mark.parametrize(("seed", "has_small_partitions"), list(enumerate([False, True] * 2)))
def test_join_recovers_variants_under_any_ids(tmp_path, monkeypatch, seed, has_small_partitions):
    """Multiallelic sites, with random id formats, allele orders, duplicates and missing rows."""
    rng, n = np.random.default_rng(seed), 200
    site = np.sort(rng.permutation(np.repeat(np.arange(150), 3))[:n])
    alleles = np.array([rng.permutation(["A", "C", "G", "T", "GA"]) for _ in range(150)])
    ref, alt = alleles[site, 0], alleles[site, 1 + pd.Series(site).groupby(site).cumcount()]
    expected = np.column_stack([np.arange(1, n + 1) + 0.5, rng.normal(size=(n, 2))])
    expected[:, 1:][rng.random((n, 2)) < 0.1] = np.nan
    paths = [tmp_path / f"study{j}.txt" for j in range(3)]
    for j, path in enumerate(paths):
        prefix, lines = rng.choice(["", "chr"]), []
        for i in np.flatnonzero(~np.isnan(expected[:, j])):
            sign = rng.choice([1, -1]) if j else 1
            a1, a2 = (alt[i], ref[i])[::sign]
            chromosome, position = f"{prefix}{1 + site[i] % 2}", 100 + site[i] // 2
            id = rng.choice([f"rs{site[i]}", ".", f"{chromosome}:{position}:{a1}:{a2}"])
            line = f"{chromosome} {position} {id} {a1} {a2} {sign * expected[i, j]} 0.5"
            lines += [line] * rng.choice([1, 2], p=[0.9, 0.1])
        path.write_text("\n".join(["CHR POS SNP A1 A2 BETA SE", *rng.permutation(lines)]))
    if has_small_partitions:
        monkeypatch.setattr(sites, "PARTITION_ROWS", 250)
        monkeypatch.setattr(sites, "BLOCK_ROWS", 150)
    table = read_table(*paths)
    assert table.Bhat.index.is_unique
    assert_array_equal(table.Bhat.sort_values("study0"), expected)
    assert table.dropped.keys() <= {"repeated row"}


@pytest.mark.parametrize("template", ["rs{}", "1:{}00:A:G", "é" * 40 + "{}x", "{}" + "é" * 40])
def test_ids_of_any_length_are_paired_across_partitions(tmp_path, monkeypatch, template):
    monkeypatch.setattr(sites, "PARTITION_ROWS", 30)
    frame = make_z_scores(50).set_axis(pd.Index(map(template.format, range(1, 51)), name="id"))
    frame["a"].rename("Z").to_csv(tmp_path / "a.csv")
    frame["b"][::-1].rename("Z").to_csv(tmp_path / "b.csv")
    assert_frame_equal(read_table(tmp_path / "a.csv", tmp_path / "b.csv").Bhat, frame)


def test_windows_1252_beyond_the_encoding_sample_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_ENCODING_SAMPLE_MIB", 0)
    make_z_scores(50).rename(index={"r49": "é"}).to_csv(tmp_path / "z.csv", encoding="cp1252")
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        read_table(tmp_path / "z.csv")


def test_block_whose_rows_are_all_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(sites, "BLOCK_ROWS", 2)
    paths = tmp_path / "x.txt", tmp_path / "y.txt"
    for path, first_alleles, other_alleles in zip(
        paths, ["A G", "A C"], ["A G", "T C"], strict=True
    ):
        lines = [f"rs{i} {other_alleles if i else first_alleles} 0.5 1" for i in range(4)]
        path.write_text("\n".join(["SNP A1 A2 BETA SE", *lines]))
    table = read_table(*paths)
    assert list(table.Bhat.index) == ["rs1", "rs2", "rs3"]
    assert table.dropped == {"alleles do not match": 1}


@pytest.mark.parametrize("is_wide", [True, False])
def test_open_table_reads_blocks_and_subsets_and_cleans_up(tmp_path, monkeypatch, is_wide):
    monkeypatch.setattr(sites, "BLOCK_ROWS", 20)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    frame, paths = make_z_scores(50), [tmp_path / "a.csv", tmp_path / "b.csv"]
    if is_wide:
        frame.to_csv(paths[0])
        frame[::-1].abs().to_csv(paths[1])
        files, shat = paths[:1], paths[1]
    else:
        for path, (_, effects) in zip(paths, frame.items(), strict=True):
            pd.DataFrame({"beta": effects, "se": effects.abs()}).to_csv(path)
        files, shat = paths, None
    fractions = []
    with open_table(*files, shat=shat, progress=fractions.append) as stored:
        assert (stored.rows, stored.conditions) == (50, ["a", "b"])
        assert_frame_equal(pd.concat(block.Bhat for block in stored.blocks(7)), frame)
        assert_frame_equal(stored.read([0, 11, 49]).Shat, frame.abs().iloc[[0, 11, 49]])
        assert stored.read([]).Bhat.shape == (0, 2)
        with pytest.raises(ValueError, match="`rows` must be at least 1"):
            next(stored.blocks(0))
    assert fractions[-1] == pytest.approx(1)
    assert sorted(tmp_path.iterdir()) == paths


def test_workbook_over_capacity_creates_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 10)
    with pytest.raises(ValueError, match="at most 10 rows"):
        write_blocks(tmp_path / "out.xlsx", [make_z_scores(8)] * 2)
    assert not list(tmp_path.iterdir())
