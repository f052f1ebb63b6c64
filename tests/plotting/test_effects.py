"""The plots of effects and of fit draw the right numbers, and the report says what is wrong."""

import html
import re

import matplotlib
import matplotlib.pyplot
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import hornbeam as hb

matplotlib.use("agg")
RNG, N = np.random.default_rng(0), 3000
MARKUP = "<script>alert(1)</script> $a^b$"
FRAME = pd.DataFrame(
    {
        "size": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        MARKUP: RNG.choice(["Ely", "Rye", MARKUP], N),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(400, size=N), unit="D"),
        "constant": 1.0,
    }
)
Y = FRAME["size"].fillna(2) + 2 * (FRAME[MARKUP] == "Rye") + FRAME["sold"].dt.month / 4 + RNG.normal(size=N)
LABELS = np.where(Y > 3, "dear", "cheap")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    matplotlib.pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    return hb.XGBRegressor(n_estimators=30, max_depth=3).fit(FRAME, Y)


def labels_of(axis):
    axis.figure.canvas.draw()
    return [label.get_text() for label in axis.get_ticklabels()]


def test_dependence_shows_values_categories_and_dates(model):
    explanation = model.explain(FRAME[:500])
    dots, present = (
        hb.plot_dependence(explanation, feature="size").collections[0].get_offsets(),
        FRAME["size"][:500].notna(),
    )
    assert_allclose(dots[:, 1], explanation.values[:, 0])
    assert_allclose(dots[present, 0], FRAME["size"][:500][present])
    assert labels_of(hb.plot_dependence(model, FRAME, feature=MARKUP, colour_by="sold").yaxis)[-1] == "Rye"
    assert "Jul" in labels_of(hb.plot_dependence(explanation, feature="sold", colour_by=MARKUP).xaxis)


def test_partial_dependence_draws_the_means(model):
    means = model.partial_dependence(FRAME, "size", max_points=100).average
    line, _, missing = hb.plot_partial_dependence(model, FRAME, feature="size").lines
    assert_allclose([*line.get_ydata(), *missing.get_ydata()], means)
    assert labels_of(hb.plot_partial_dependence(model, FRAME, feature=MARKUP).yaxis)[-1] == "Rye"


def test_a_waterfall_runs_from_the_base_value_to_the_margin(model):
    ax = hb.plot_waterfall(model, FRAME, row=7, max_num_features=2)
    first, *_, last = ax.patches
    assert first.get_x() == pytest.approx(model.explain(FRAME[7:8]).base_values[0])
    assert last.get_x() + last.get_width() == pytest.approx(model.predict(FRAME[7:8])[0], abs=1e-5)
    assert labels_of(ax.yaxis)[0] == "1 other feature"


def test_calibration_and_the_table_of_classes():
    fitted = hb.XGBClassifier(n_estimators=20, pos_label="cheap").fit(FRAME, LABELS)
    chances = fitted.predict_proba(FRAME)[:, 0]
    low = chances <= np.quantile(chances, 0.5, method="inverted_cdf")
    points = hb.plot_calibration(fitted, FRAME, LABELS, n_groups=2).containers[0][0].get_xydata()
    assert_allclose(
        points, [[chances[rows].mean(), (LABELS[rows] == "cheap").mean()] for rows in (low, ~low)], 1e-5
    )
    counts = [
        int(each.get_text().replace(",", ""))
        for each in hb.plot_predicted_actual(fitted, FRAME, LABELS).texts
    ]
    assert (
        counts
        == metrics.confusion_matrix(LABELS, fitted.predict(FRAME), labels=["dear", "cheap"]).ravel().tolist()
    )


@pytest.mark.parametrize(
    "fitted",
    [
        lambda: hb.AutoRegressor(effort="fast").fit(FRAME, Y + 3 * (FRAME["size"] > 0.3)),
        lambda: hb.GradientBoostingRegressor(n_estimators=20).fit(FRAME, Y),
    ],
)
def test_other_estimators_are_drawn_too(fitted):
    ax = hb.plot_importance(fitted := fitted())
    assert (labels_of(ax.yaxis)[-1], ax.get_xlabel()) == ("size", "Importance score: share of total gain")
    assert "Rye" in [each.get_text().strip() for each in hb.plot_shap_summary(fitted, FRAME[:300]).texts]
    assert any(
        note.startswith("Drift: size") for note in notes_of(fitted, FRAME.assign(size=FRAME["size"] + 1))
    )
    assert not any(note.startswith("Drift") for note in notes_of(fitted, FRAME[:500]))


def notes_of(*arguments, **options):
    page = hb.report(*arguments, **options, max_num_features=0, max_rows=300)
    return list(map(html.unescape, re.findall("<li>(.*?)</li>", page)))


def test_a_report_stands_alone_and_keeps_text_as_text(model, tmp_path):
    hb.report(model, FRAME, Y, out=tmp_path / "report.html", title=MARKUP)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("<script" in page, html.escape(MARKUP) in page) == (False, True)
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert f"{metrics.root_mean_squared_error(Y, model.predict(FRAME)):.4g}" in page
    assert not matplotlib.pyplot.get_fignums()


def test_the_notes(model):
    assert notes_of(model, FRAME[:800], Y[:800]) == [
        "Unused columns: 1 of the 4 columns had no effect on any explained row: constant."
    ]
    later = FRAME.assign(sold=FRAME["sold"] + pd.Timedelta(days=200)).replace("Ely", "Ayr")
    notes = " ".join(notes_of(model, later))
    assert re.search(r"Drift: sold is 2024-\d\d-\d\d or later", notes)
    assert f"in {(FRAME[MARKUP] == 'Ely').sum():,} of 3,000 rows" in notes
    leaky = FRAME.assign(refund=LABELS == "dear")
    assert notes_of(hb.XGBClassifier(n_estimators=5).fit(leaky, LABELS), leaky, LABELS)[0].startswith(
        "A likely leak: refund"
    )


def test_a_matrix_brings_its_exposures_and_weights():
    years, weight = RNG.uniform(0.1, 9, N), np.where(FRAME["size"] > 0, 9.0, 1)
    counts = RNG.poisson(years * np.exp(Y / 4))
    matrix = hb.DMatrix(FRAME, counts, weight, np.log(years))
    booster = hb.train({"objective": "count:poisson", "max_depth": 2}, matrix)
    deviance = metrics.mean_poisson_deviance(counts, booster.predict(matrix), sample_weight=weight)
    assert f"Deviance</th><td>{deviance:.4g}<" in hb.report(
        booster, matrix, counts, max_num_features=0, max_rows=99
    )
    assert hb.plot_calibration(booster, matrix, counts).get_ylabel() == "Mean label, per exposure"
    last = hb.plot_waterfall(booster, matrix, row=3).patches[-1]
    assert last.get_x() + last.get_width() == pytest.approx(booster.predict(matrix, True)[3], abs=1e-5)
    assert notes_of(booster, FRAME, counts)[0].startswith("Bias: the mean prediction is")


def test_weighted_rows_are_compared_by_weight():
    weight = np.where(FRAME["size"] > 0, 9.0, 1)
    fitted = hb.XGBRegressor(n_estimators=9).fit(FRAME, Y, sample_weight=weight)
    assert not any(note.startswith("Drift") for note in notes_of(fitted, FRAME, sample_weight=weight))


def test_two_classes_under_softmax_and_a_threshold():
    codes = (Y > 5) * 1
    booster = hb.train({"objective": "multi:softprob", "num_class": 2}, hb.DMatrix(FRAME, codes))
    binary = hb.XGBClassifier(n_estimators=9).fit(FRAME, codes)
    cases = [
        (booster, 0.5, booster.inplace_predict(FRAME).argmax(1)),
        (binary, 0.2, binary.predict_proba(FRAME)[:, 1] >= 0.2),
    ]
    for fitted, threshold, given in cases:
        texts = hb.plot_predicted_actual(fitted, FRAME, codes, threshold=threshold).texts
        assert [int(each.get_text().replace(",", "")) for each in texts] == metrics.confusion_matrix(
            codes, given
        ).ravel().tolist()


def test_a_pair_of_features_is_a_map(model):
    means = model.partial_dependence(FRAME, [MARKUP, "sold"], max_points=25).average
    assert_allclose(
        hb.plot_partial_dependence(model, FRAME, feature=[MARKUP, "sold"]).images[0].get_array(), means.T
    )


def test_labels_and_margins_of_the_wrong_shape_are_refused(model):
    with pytest.raises(ValueError, match="has 1 column"):
        hb.report(hb.XGBRegressor(n_estimators=2).fit(FRAME, np.c_[Y, Y]), FRAME, Y)
    with pytest.raises(ValueError, match="base_margin"):
        hb.report(model, FRAME[:9], base_margin=np.zeros(11))
