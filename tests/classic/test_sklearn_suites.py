"""scikit-learn's own tests and estimator checks, run on our classes."""

import os
import re
import subprocess
import sys

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from hornbeam import classic

NAMES = ["GradientBoostingRegressor", "GradientBoostingClassifier", "AdaBoostClassifier", "AdaBoostRegressor"]
EXPECTED_FAILURES = {
    "test_max_feature_regression": "reads the private `_loss`",
    "test_huber_overfit": "reads the private `_loss`",
    "test_oob_improvement": "expects the figures that scikit-learn's random numbers give",
    "test_multinomial_error_exact_backward_compat": "pins rounding: our own softmax differs by 1e-15",
    "test_criterion_param_deprecation": "`criterion` is accepted without a warning",
}
RUNNER = f"""
import sys, pytest, sklearn.ensemble, hornbeam.classic
for name in {NAMES}:
    setattr(sklearn.ensemble, name, getattr(hornbeam.classic, name))
modules = [f"sklearn.ensemble.tests.test_{{name}}_boosting" for name in ("gradient", "weight")]
sys.exit(pytest.main(["--pyargs", *modules, "-q", "-rpfE", "--tb=short", "-p", "no:cacheprovider"]))
"""


def test_sklearns_test_modules(tmp_path):
    environment = os.environ | {"SKLEARN_SKIP_NETWORK_TESTS": "1", "OMP_NUM_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", RUNNER], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    results = re.findall(r"^(PASSED|FAILED|ERROR) \S*?::(\w+)", run.stdout, re.MULTILINE)
    failed = [name for outcome, name in results if outcome != "PASSED"]
    assert len(results) > 150, run.stdout + run.stderr
    assert set(failed) <= set(EXPECTED_FAILURES), run.stdout
    assert len(failed) <= 0.2 * len(results)


def drawn_rows_differ(estimator):
    reason = "a row of weight 2 is not two rows to a bootstrap; scikit-learn's class fails this too"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, reason) if isinstance(estimator, classic.AdaBoostRegressor) else {}


ESTIMATORS = [getattr(classic, name)(n_estimators=5) for name in NAMES]


@parametrize_with_checks(
    [*ESTIMATORS, classic.TreeRegressor(), classic.TreeClassifier()], expected_failed_checks=drawn_rows_differ
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=NAMES)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
