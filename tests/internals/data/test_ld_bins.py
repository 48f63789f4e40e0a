"""LD bins, row weights and the check of the ids' overlap."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mixcor_ppl.data.ld_scores import LDBins, check_id_overlap, compute_row_weights
from mixcor_ppl.exceptions import InputError


def test_bins_have_equal_log_widths_between_the_tail_quantiles():
    bins = LDBins.from_scores(np.exp(np.linspace(0, 10, 20_001)))
    assert_allclose(np.log(bins.edges), np.linspace(0.05, 9.95, 13)[1:-1], atol=1e-3)
    assert bins.find_bins(np.array([1, bins.edges[0], 1e9, np.nan])).tolist() == [0, 1, 11, 12]


def test_scores_must_vary():
    LDBins.from_scores(np.exp([1, 1.21]))
    with pytest.raises(InputError, match="hardly vary"):
        LDBins.from_scores(np.exp([1, 1.19]))


@pytest.mark.parametrize(("n", "total"), [(1000, 1000), (100_000, 15_000), (400_000, 20_000)])
def test_weights_are_inverse_scores_that_sum_to_the_independent_tests(n, total):
    weights = compute_row_weights(np.resize([0.5, 1.5], n))
    assert weights.sum() == pytest.approx(total)
    assert weights[0] == pytest.approx(3 * weights[1])


@pytest.mark.parametrize(("n", "min_match_count"), [(5, 1), (1000, 10), (300_000, 3000)])
def test_ids_must_overlap(n, min_match_count):
    scores = pd.Series(np.ones(n))
    check_id_overlap(min_match_count, n, ["rs1"], scores)
    with pytest.raises(InputError, match="same kind of id"):
        check_id_overlap(min_match_count - 1, n, ["rs1"], scores)
