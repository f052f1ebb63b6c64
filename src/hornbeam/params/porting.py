"""What LightGBM's and CatBoost's names are here. Error messages and docs/porting.md both come from this table."""

from typing import NamedTuple

LIGHTGBM, CATBOOST = "LightGBM", "CatBoost"


class Equivalent(NamedTuple):
    library: str
    names: list[str]
    advice: str


def _of(library: str, advice: dict[str, str]) -> list[Equivalent]:
    return [Equivalent(library, names.split(), text) for names, text in advice.items()]


_ROUNDS = "Use `n_estimators`, or `num_boost_round` in `train`."
_LEAVES = 'Set `max_leaves` to it, with `grow_policy="lossguide"` and `max_depth=0`.'
_STOPPING = "Pass `early_stopping_rounds` to the estimator, or to `train`."
_CATEGORIES = (
    'Columns of text or of type `category` need no setting. For codes, give `feature_types` a `"c"`.'
)
_BALANCED = 'Use `class_weight="balanced"` on `XGBClassifier`, or `scale_pos_weight`.'
_WEIGHTS = "Use `class_weight` on `XGBClassifier`."
_NOTHING = "Remove it; nothing here corresponds to it."
_ALWAYS_SAME = "Remove it. The model is always the same, on any number of threads."

PARAMETERS = _of(
    LIGHTGBM,
    {
        "num_leaves num_leaf max_leaf max_leaf_nodes": _LEAVES,
        "num_iterations num_iteration n_iter num_tree num_trees num_rounds max_iter": _ROUNDS,
        "shrinkage_rate": "Use `learning_rate`.",
        "boosting boosting_type boost": 'Use `booster="dart"` for dart, `sampling_method="gradient_based"` with `subsample` in place of goss, and `XGBRFRegressor` or `XGBRFClassifier` for rf. Leave it out for gbdt, and for CatBoost\'s Plain.',
        "data_sample_strategy top_rate other_rate": 'The nearest to goss is `sampling_method="gradient_based"`, with `subsample` as the sum of the two rates.',
        "min_data_in_leaf min_data_per_leaf min_data min_samples_leaf": "Use `min_child_samples`.",
        "min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian": "Use `min_child_weight`.",
        "min_gain_to_split min_split_gain": "Use `gamma`.",
        "lambda_l1 l1_regularization": "Use `reg_alpha`.",
        "lambda_l2 l2_regularization": "Use `reg_lambda`.",
        "max_tree_output max_leaf_output": "Use `max_delta_step`.",
        "feature_fraction sub_feature": "Use `colsample_bytree`.",
        "feature_fraction_bynode sub_feature_bynode": "Use `colsample_bynode`.",
        "bagging_fraction sub_row bagging": "Use `subsample`.",
        "bagging_freq subsample_freq": "Remove it. With `subsample` below 1, every tree draws new rows.",
        "pos_bagging_fraction neg_bagging_fraction": "`subsample` draws both classes alike. Use `scale_pos_weight` to favour one.",
        "bagging_seed feature_fraction_seed drop_seed extra_seed data_random_seed random_seed": "Use `random_state`, which decides every draw.",
        "drop_rate": "Use `rate_drop`.",
        "uniform_drop": 'Use `sample_type`, as "uniform" or "weighted".',
        "is_unbalance unbalance unbalanced_sets": _BALANCED,
        "categorical_feature categorical_features cat_feature categorical_column cat_column": _CATEGORIES,
        "monotone_constraint mc monotonic_cst": "Use `monotone_constraints`.",
        "metric metrics metric_types": "Use `eval_metric`.",
        "application app objective_type loss": "Use `objective`.",
        "num_classes": "Use `num_class`.",
        "early_stopping_round early_stopping n_iter_no_change": _STOPPING,
        "early_stopping_min_delta": "Pass `min_delta` to `callback.EarlyStopping`.",
        "first_metric_only": "Remove it, and put that metric last in `eval_metric`.",
        "num_threads num_thread nthreads": "Use `n_jobs`.",
        "verbose": "Use `verbosity`, where 0 is silent. `fit` takes `verbose`.",
        "device_type": "Use `device`.",
        "max_bins": "Use `max_bin`.",
        "zero_as_missing": "Use `missing=0`.",
        "lambdarank_truncation_level": 'Use `lambdarank_num_pair_per_sample`, with `lambdarank_pair_method="topk"`.',
        "lambdarank_norm": "Use `lambdarank_normalization`.",
        "eval_at ndcg_eval_at ndcg_at map_eval_at": 'Put it in the metric, as in `eval_metric="ndcg@5"`.',
        "deterministic force_col_wise force_row_wise": _ALWAYS_SAME,
        "subsample_for_bin bin_construct_sample_cnt": "Remove it. Bins always come from all the rows.",
        "linear_tree path_smooth min_data_in_bin max_drop label_gain feature_pre_filter": _NOTHING,
    },
) + _of(
    CATBOOST,
    {
        "iterations": _ROUNDS,
        "depth": "Use `max_depth`. Trees here are not symmetric, so try a smaller depth too.",
        "l2_leaf_reg": "Use `reg_lambda`.",
        "loss_function": "Use `objective`.",
        "custom_metric custom_loss": "List it in `eval_metric`, where the last metric decides early stopping.",
        "rsm": "Use `colsample_bylevel`.",
        "border_count": "Use `max_bin`, which is one more.",
        "cat_features": _CATEGORIES,
        "text_features": "The Auto estimators learn from free text with no setting.",
        "one_hot_max_size": "Use `max_cat_to_onehot`, which is one more.",
        "bootstrap_type": 'Use `subsample` for Bernoulli, and add `sampling_method="gradient_based"` for MVS.',
        "bagging_temperature random_strength": "Nothing here is the same. `subsample` and `extra_trees` add noise too.",
        "auto_class_weights": _BALANCED,
        "class_weights": _WEIGHTS,
        "classes_count": "Use `num_class`.",
        "od_wait od_type od_pval use_best_model": _STOPPING
        + " An estimator then predicts with the best round.",
        "thread_count": "Use `n_jobs`.",
        "task_type devices": "Use `device`.",
        "logging_level metric_period": "Use `verbosity`, or pass `verbose` to `fit`.",
        "nan_mode": "Remove it. Each split learns which way missing values go.",
        "allow_writing_files train_dir leaf_estimation_iterations leaf_estimation_method": _NOTHING,
    },
)


def _use(name: str, rest: str = "") -> str:
    return f"Use `{name}`{rest}."


OBJECTIVES = _of(
    LIGHTGBM,
    {
        "regression regression_l2 l2 mse mean_squared_error rmse l2_root": _use("reg:squarederror"),
        "regression_l1 l1 mae mean_absolute_error": _use("reg:absoluteerror"),
        "huber fair": "The nearest is `reg:pseudohubererror`, with `huber_slope`.",
        "poisson": _use("count:poisson"),
        "quantile": _use("reg:quantileerror", ", with the level as `quantile_alpha`"),
        "mape": _use("reg:absoluteerror", ", and weight each row by 1 / max(1, abs(label))"),
        "gamma": _use("reg:gamma"),
        "tweedie": _use("reg:tweedie"),
        "binary": _use("binary:logistic"),
        "multiclass softmax": _use("multi:softprob"),
        "multiclassova ova ovr": _use("binary:logistic", ", with a column of labels for each class"),
        "cross_entropy xentropy": _use("reg:logistic"),
        "lambdarank": _use("rank:ndcg"),
        "rank_xendcg xendcg": "The nearest is `rank:ndcg`.",
    },
) + _of(
    CATBOOST,
    {
        "RMSE MultiRMSE": _use("reg:squarederror"),
        "MAE": _use("reg:absoluteerror"),
        "Huber": "The nearest is `reg:pseudohubererror`, with `huber_slope`.",
        "Poisson": _use("count:poisson"),
        "Quantile MultiQuantile": _use("reg:quantileerror", ", with the levels as `quantile_alpha`"),
        "Expectile": _use("reg:expectileerror", ", with the level as `expectile_alpha`"),
        "Tweedie": _use("reg:tweedie", ", with `tweedie_variance_power`"),
        "RMSEWithUncertainty": _use("reg:normal"),
        "Logloss MultiLogloss": _use("binary:logistic"),
        "CrossEntropy": _use("reg:logistic"),
        "MultiClass": _use("multi:softprob"),
        "PairLogit": _use("rank:pairwise"),
        "YetiRank LambdaMart": "The nearest is `rank:ndcg`.",
        "Cox": _use("survival:cox"),
        "SurvivalAft": _use("survival:aft"),
    },
)

METRICS = _of(
    LIGHTGBM,
    {
        "l2 mse mean_squared_error l2_root": _use("rmse", ", which orders models alike"),
        "l1 mean_absolute_error": _use("mae"),
        "binary_logloss cross_entropy": _use("logloss"),
        "binary_error": _use("error"),
        "multi_logloss": _use("mlogloss"),
        "multi_error": _use("merror"),
        "average_precision": "The nearest is `aucpr`.",
        "poisson": _use("poisson-nloglik"),
        "gamma": _use("gamma-nloglik"),
        "gamma_deviance": _use("gamma-deviance"),
        "tweedie": _use("tweedie-nloglik@1.5", ", with your power"),
    },
) + _of(
    CATBOOST,
    {
        "RMSE": _use("rmse"),
        "MAE": _use("mae"),
        "MAPE": _use("mape"),
        "Logloss CrossEntropy": _use("logloss"),
        "MultiClass": _use("mlogloss"),
        "Accuracy": "Use `error` or `merror`, which are one minus it.",
        "AUC": _use("auc"),
        "PRAUC": _use("aucpr"),
        "NDCG": _use("ndcg"),
    },
)


def advice_for(name: str, table: list[Equivalent]) -> str | None:
    """What to do about another library's name. CatBoost writes a loss's parameters after a colon."""
    stem = name.partition(":")[0] if name[:1].isupper() else name
    found = next((each for each in table if stem in each.names), None)
    return found and f"That is {found.library}'s name. {found.advice}"
