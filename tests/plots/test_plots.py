"""The plots contain the numbers of the fit, and their labels are legible."""

import io
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_equal
from scipy.stats import chi2

import mixcor_ppl as mc
from mixcor_ppl import plots

REFERENCE = Path(__file__).parents[1] / "reference"
LABELS = ["cost in $ and $_", r"$\nosuchsymbol$", "lung"]
ignore_diagnostics = pytest.mark.filterwarnings("ignore::mixcor_ppl.MixcorWarning")


@pytest.fixture(scope="module")
def Z():
    V = np.array([[1, 0.2, 0.1], [0.2, 1, -0.6], [0.1, -0.6, 1]])
    return pd.DataFrame(mc.simulate(1500, V=V, pi=[12, 1, 1, 1, 1], seed=1).Z, columns=LABELS)


@pytest.fixture(scope="module")
def fit(Z):
    return mc.map_fit(Z)


@pytest.fixture(scope="module")
def intervals(fit, Z):
    return mc.confint(fit, Z)


@pytest.fixture(scope="module")
def bivariate(Z):
    """A fit of two conditions, and its table."""
    Z = Z[LABELS[:2]]
    return mc.map_fit(Z, mc.expand_cov(mc.cov_canonical(Z), [1, 2])), Z


@pytest.fixture
def ax():
    return Figure().subplots()


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def get_shaded_limits(ax):
    span = ax.patches[-1]
    return span.get_x(), span.get_x() + span.get_width()


def apply_layout(figure):
    """Position the axes as drawing would, in about half the time."""
    figure.get_layout_engine().execute(figure)
    for ax in figure.axes:
        ax.apply_aspect()


def load_posterior(name):
    return xr.load_datatree(REFERENCE / f"{name}.nc", engine="h5netcdf")


def test_ellipse_is_a_noise_contour_of_the_strongest_pair(fit, Z, ax):
    assert plots.zscores(fit, Z, level=0.9, ax=ax) is ax
    assert [ax.get_xlabel(), ax.get_ylabel()] == LABELS[1:]
    points = ax.lines[0].get_xydata()
    squared_distances = (points @ np.linalg.inv(fit.V.iloc[1:, 1:]) * points).sum(axis=1)
    assert_allclose(squared_distances, chi2.ppf(0.9, 2))
    assert_allclose(ax.collections[0].get_offsets(), Z[LABELS[1:]])


def test_points_are_the_z_scores_of_complete_rows(fit, Z, ax):
    Bhat = Z * 0.1
    Bhat.iloc[:5, 0] = np.nan
    Bhat.iloc[5, 0] = 50
    plots.zscores(fit, Bhat[LABELS[::-1]], Shat=0.1, pair=["lung", LABELS[0]], ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), Bhat.iloc[5:, [2, 0]] / 0.1)
    assert ax.get_xlim()[1] < 20
    assert "1 outside the axes" in get_texts(ax.get_legend().texts)


def test_rows_outside_the_axes_are_counted_even_if_they_are_not_drawn(fit, ax):
    Z = pd.DataFrame(np.random.default_rng(0).standard_normal((20_000, 3)), columns=LABELS)
    Z.iloc[1:15:2] = 50
    plots.zscores(fit, Z, ax=ax)
    expected = ["10,000 of 20,000 rows drawn", "7 outside the axes"]
    assert get_texts(ax.get_legend().texts)[1:] == expected


@pytest.mark.parametrize("pair", [["lung"], ["lung", "lung"], ["lung", "liver"]])
def test_invalid_pair_is_rejected(fit, Z, ax, pair):
    with pytest.raises(ValueError, match="two different conditions"):
        plots.zscores(fit, Z, pair=pair, ax=ax)


@pytest.mark.parametrize("options", [{"level": 0.9}, {"groups": np.arange(1500) // 250}])
def test_profile_shades_the_interval_of_confint(bivariate, ax, options):
    plots.profile(*bivariate, **options, ax=ax)
    _, lower, upper = mc.confint(*bivariate, **options).iloc[0]
    assert_allclose(get_shaded_limits(ax), [lower, upper])
    deviances = np.interp([lower, upper], *ax.lines[0].get_data())
    assert_allclose(deviances, chi2.ppf(options.get("level", 0.95), 1))


def test_intervals_are_those_of_the_strongest_pairs(fit, intervals, ax):
    plots.intervals(fit, intervals, top=2, ax=ax)
    assert get_texts(ax.get_yticklabels()) == ["\n".join(LABELS[1:]), "\n".join(LABELS[:2])]
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(limits, intervals.iloc[[2, 0]][["lower", "upper"]])


def test_heatmap_shows_V_on_a_fixed_scale(fit, ax):
    plots.heatmap(fit, ax=ax)
    assert_allclose(ax.images[0].get_array(), fit.V)
    assert ax.images[0].get_clim() == (-1, 1)
    assert get_texts(ax.get_xticklabels()) == get_texts(ax.get_yticklabels()) == LABELS


@pytest.mark.parametrize("top", [1, 50])
def test_weights_sum_to_one(fit, ax, top):
    widths = [bar.get_width() for bar in plots.weights(fit, top=top, ax=ax).patches]
    assert sum(widths) == pytest.approx(1)
    assert (get_texts(ax.get_yticklabels())[0], widths[0]) == ("null", fit.pi["null"])


def test_trace_is_relative_to_the_final_objective(fit, ax):
    assert_allclose(plots.trace(fit, ax=ax).lines[0].get_ydata() + fit.objective, fit.trace)


def test_labels_are_not_parsed_as_math(fit, Z, intervals):
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plots.overview(fit, Z, intervals=intervals, figure=Figure()).savefig(svg, format="svg")
    assert all(f">{label}</text>" in svg.getvalue() for label in LABELS)


def test_overview_of_a_fixed_V_has_no_interval(Z):
    figure = plots.overview(mc.map_fit(Z.to_numpy(), V=0.25), Z.to_numpy(), figure=Figure())
    titles = [ax.get_title() for ax in figure.axes]
    assert titles[:2] == ["V, fixed", "z-scores, rho 0.250 (fixed)"]
    assert len(titles) == 4
    pattern_ax = figure.axes[3]
    assert get_texts(pattern_ax.get_xticklabels()) == ["1", "2", "3"]
    assert get_texts(pattern_ax.get_yticklabels()) == ["1", "2", "3"]


def test_pyplot_is_the_default_and_data_can_replace_the_table(bivariate):
    from matplotlib import pyplot

    def list_lines(figure):
        return [line.get_xydata() for ax in figure.axes for line in ax.lines]

    fit, Z = bivariate
    pyplot.switch_backend("agg")
    assert plots.trace(fit) is pyplot.gca()
    figure = plots.overview(fit, Z)
    assert figure is pyplot.gcf()
    assert_equal(list_lines(plots.overview(fit, mc.Data(Z))), list_lines(figure))
    pyplot.close("all")


def test_forest_shows_a_row_before_and_after_shrinkage(fit, Z, ax):
    Bhat = Z[LABELS[::-1]] / 2
    effects = mc.shrink(fit, Bhat, Shat=0.5)
    row = effects.significant(ranked=True)[0]
    plots.forest(fit, Bhat, row, Shat=0.5, level=0.9, ax=ax)
    assert get_texts(ax.get_yticklabels()) == LABELS[::-1]
    expected = (Bhat.loc[row], 0.5), (effects.mean.loc[row], effects.sd.loc[row])
    for bars, (mean, sd) in zip(ax.collections, expected, strict=True):
        limits = np.array(bars.get_segments())[:, :, 0].T
        half_width = np.sqrt(chi2.ppf(0.9, 1)) * sd
        assert_allclose(limits, [mean - half_width, mean + half_width])
    with pytest.raises(ValueError, match="`row` must be"):
        plots.forest(fit, Z, "gene7", ax=ax)


@pytest.mark.parametrize(("Shat", "expected"), [(None, "z-score"), (1, "effect")])
def test_forest_names_its_quantity(fit, Z, ax, Shat, expected):
    assert plots.forest(fit, Z, 3, Shat=Shat, ax=ax).get_xlabel() == f"{expected}, 95% interval"


def test_forest_shows_the_standard_error_of_a_combination(fit, Z, ax):
    plots.forest(fit, Z, 3, combinations=[0, 1, -1], ax=ax)
    lower, upper = ax.collections[0].get_segments()[0][:, 0]
    assert (lower + upper) / 2 == pytest.approx(Z.iloc[3, 1] - Z.iloc[3, 2])
    assert (upper - lower) / 3.92 == pytest.approx(np.sqrt(2 - 2 * fit.V.iloc[1, 2]), rel=1e-3)


@ignore_diagnostics
def test_forest_shows_the_standard_error_of_a_contrast(Z, ax):
    Shat = np.random.default_rng(0).uniform(0.5, 2, Z.shape)
    data = mc.Data(Z * Shat, Shat, contrasts="lung")
    plots.forest(mc.map_fit(data), data, 3, ax=ax)
    lower, upper = np.array(ax.collections[0].get_segments())[:, :, 0].T
    Bhat = Z.to_numpy()[3] * Shat[3]
    assert_allclose((lower + upper) / 2, Bhat[:2] - Bhat[2])
    assert_allclose((upper - lower) / 3.92, np.hypot(Shat[3, :2], Shat[3, 2]), rtol=1e-3)


def test_sharing_and_counts_are_those_of_the_effects(fit, Z, ax):
    effects = mc.shrink(fit, Z)
    assert_equal(plots.sharing(effects, ax=ax).images[0].get_array().data, effects.sharing().values)
    bars = plots.significant(effects, threshold=0.3, ax=Figure().subplots()).patches
    assert [bar.get_width() for bar in bars] == list((effects.lfsr < 0.3).sum())


@ignore_diagnostics
def test_pattern_is_drawn_once_for_all_its_scales(Z):
    pattern = np.outer([1, -0.5, 0], [1, -0.5, 0])
    Ulist = {"null": np.zeros((3, 3)), "line.1": pattern, "line.2": 9 * pattern}
    (ax,) = plots.patterns(mc.map_fit(Z, Ulist), figure=Figure()).axes
    assert_allclose(ax.images[0].get_array(), pattern)


def test_posterior_is_drawn_by_its_means_and_draws(ax):
    idata = load_posterior("posterior_v2_ld")
    rho = idata.posterior["rho"].to_numpy().ravel()
    assert plots.heatmap(idata, ax=ax).images[0].get_array()[0, 1] == pytest.approx(rho.mean())
    assert_allclose(plots.trace(idata, ax=Figure().subplots()).lines[0].get_ydata(), rho)
    limits = get_shaded_limits(plots.posterior(idata, level=0.8, ax=Figure().subplots()))
    assert_allclose(limits, np.quantile(rho, [0.1, 0.9]))
    data = mc.Data(idata.observed_data["Z"].to_numpy(), ld_scores=np.linspace(5, 150, 600))
    figure = plots.overview(idata, data, figure=Figure())
    assert figure.get_suptitle().startswith("600 rows in 2 conditions")
    assert all(ax.has_data() for ax in figure.axes)


def test_ld_line_of_a_posterior_stays_among_the_points(ax):
    """The prior gives this posterior's components of SD 40 several percent of the weight."""
    idata = load_posterior("posterior_v2_ld")
    Z = idata.observed_data["Z"].to_numpy()
    data = mc.Data(Z, ld_scores=np.random.default_rng(0).uniform(5, 150, len(Z)))
    plots.ld_scores(idata, data, ax=ax)
    means = ax.collections[0].get_offsets()[:, 1]
    assert means.min() < ax.lines[0].get_ydata()[1] < means.max()


def test_custom_model_has_a_forest_but_no_heatmap(ax):
    idata = load_posterior("posterior_v2_groups")
    Z = idata.observed_data["Z"].to_numpy()
    limits = np.array(plots.forest(idata, Z, 5, ax=ax).collections[1].get_segments())[:, :, 0]
    assert_allclose(limits.mean(axis=1), mc.shrink(idata, Z).mean[5])
    with pytest.raises(ValueError, match="one `V` for all rows"):
        plots.heatmap(idata, ax=ax)


def test_predictive_ranks_statistics_by_their_discrepancy(ax):
    index = pd.MultiIndex.from_product([["tail"], ["a", "b", "c"]])
    columns = {"observed": [1.0, -3.0, 4.0], "lower": -1.0, "median": 0.0, "upper": 2.0}
    plots.predictive(pd.DataFrame(columns, index), top=2, ax=ax)
    assert get_texts(ax.get_yticklabels()) == ["b: tail", "c: tail"]
    assert_allclose(ax.collections[0].get_offsets()[:, 0], [-3, 2])


def test_predictive_names_numbered_groups_and_columns(ax):
    keys = [(0, "share of |z| > 5", "2"), (1, "correlation in the tails", "1:2")]
    columns = {"observed": [3.0, 2.0], "lower": -1.0, "median": 0.0, "upper": 1.0}
    plots.predictive(pd.DataFrame(columns, pd.MultiIndex.from_tuples(keys)), ax=ax)
    assert get_texts(ax.get_yticklabels()) == [
        "column 2: fraction with |z| > 5 (group 0)",
        "columns 1 and 2: correlation in the tails (group 1)",
    ]


@ignore_diagnostics
def test_long_labels_are_shortened_and_stay_distinct():
    names = [f"Brain_Nucleus_accumbens_basal_ganglia_of_donor_{j}" for j in range(44)]
    Z = pd.DataFrame(mc.simulate(300, 0.3, R=44, pi=[45] + [1] * 45, seed=0).Z, columns=names)
    fit = mc.map_fit(Z, {"null": np.zeros((44, 44)), "all": np.ones((44, 44))})
    pairs = [f"pair {k}" for k in range(20)]
    intervals = pd.DataFrame({"estimate": 0.3, "lower": 0.2, "upper": 0.4}, pairs)
    figure = plots.overview(fit, Z, intervals=intervals, figure=Figure())
    apply_layout(figure)
    labels = figure.axes[0].get_yticklabels()
    assert len(set(get_texts(labels))) == 44
    boxes = [label.get_window_extent() for label in labels]
    assert min(box.x0 for box in boxes) >= 0
    assert -np.diff([box.y0 for box in boxes]).max() > 0.85 * boxes[0].height


@ignore_diagnostics
@pytest.mark.parametrize("R", [2, 6, 44])
def test_labels_neither_overlap_nor_leave_the_figure(R):
    names = [f"Brain_Nucleus_accumbens_{j}" for j in range(R)]
    study = mc.simulate(600, 0.3, R=R, pi=[6 * R] + [1] * R + [R], effect_sd=4, seed=0)
    Z = pd.DataFrame(study.Z, columns=names)
    fit = mc.map_fit(Z, mc.expand_cov(mc.cov_canonical(Z), [4]), V=None if R < 10 else 0.3)
    for figure in (
        plots.overview(fit, Z, figure=Figure()),
        plots.discoveries(fit, Z, figure=Figure()),
        plots.patterns(fit, top=2, figure=Figure()),
    ):
        apply_layout(figure)
        for ax in figure.axes:
            assert ax.has_data()
            for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
                labels = [label for label in labels if "Brain" in label.get_text()]
                boxes = [label.get_window_extent().padded(-0.5) for label in labels]
                assert not any(first.overlaps(second) for first, second in pairwise(boxes))
                assert all(figure.bbox.contains(box.x0, box.y0) for box in boxes)
