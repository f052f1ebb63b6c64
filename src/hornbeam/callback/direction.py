"""Whether a larger score is better."""

from hornbeam.metrics import is_maximised

# Listed by name, so that training need not import scikit-learn. Its other metrics are losses.
SKLEARN_SCORES = frozenset(
    {
        "accuracy_score",
        "adjusted_mutual_info_score",
        "adjusted_rand_score",
        "average_precision_score",
        "balanced_accuracy_score",
        "cohen_kappa_score",
        "completeness_score",
        "d2_absolute_error_score",
        "d2_brier_score",
        "d2_log_loss_score",
        "d2_pinball_score",
        "d2_tweedie_score",
        "dcg_score",
        "explained_variance_score",
        "f1_score",
        "fbeta_score",
        "fowlkes_mallows_score",
        "homogeneity_score",
        "jaccard_score",
        "label_ranking_average_precision_score",
        "matthews_corrcoef",
        "mutual_info_score",
        "ndcg_score",
        "normalized_mutual_info_score",
        "precision_score",
        "r2_score",
        "rand_score",
        "recall_score",
        "roc_auc_score",
        "top_k_accuracy_score",
        "v_measure_score",
    }
)


def larger_is_better(metric: str) -> bool:
    """A name that is neither built in nor scikit-learn's is taken for a loss."""
    return metric in SKLEARN_SCORES or bool(is_maximised(metric))
