"""Every training parameter, declared once: type, default, accepted values, meaning and alias."""

from dataclasses import dataclass
from typing import Any

from hornbeam.params import kinds
from hornbeam.params.kinds import FLAG, FRACTION, NON_NEGATIVE, ValueKind, choice, integer, real, text


@dataclass(frozen=True)
class Parameter:
    default: Any
    kind: ValueKind
    doc: str
    alias: str | None = None


def declare(default: Any, kind: ValueKind, doc: str, alias: str | None = None) -> Any:
    """Typed as `Any`, like `dataclasses.field`, so that the annotation gives the attribute's type."""
    return Parameter(default, kind, doc, alias)


class General:
    """General"""

    booster: str = declare(
        "gbtree",
        choice("gbtree", "dart", "gblinear"),
        "Trees or a linear model. `dart` is `gbtree`; the dropout parameters work with either name.",
    )
    seed: int = declare(0, kinds.INT64, "Decides every random draw, with the round.", "random_state")
    nthread: int = declare(
        0,
        kinds.INT64,
        "Threads to use; 0 or less means all that the process may use. Defaults to `set_config`'s value. "
        "The model does not depend on it.",
        "n_jobs",
    )
    device: str = declare(
        "cpu",
        text("cpu, cuda or gpu, the last two with an optional :N", r"cpu|(cuda|gpu)(:\d+)?"),
        "Hornbeam runs on the CPU, and warns if another device is named.",
    )
    verbosity: int = declare(1, integer(0, 3), "0 is silent. Defaults to `set_config`'s value.")


class TaskParameters:
    """Objective and metrics"""

    objective: str = declare(
        "reg:squarederror", kinds.OBJECTIVE, "The loss. `multi:softmax` if only `num_class` is given."
    )
    num_class: int = declare(0, integer(0), "The number of classes, which `multi:*` objectives require.")
    num_target: int = declare(1, integer(1), "The number of targets. It follows the labels' width.")
    base_score: list[float] | None = declare(
        None,
        kinds.REALS,
        "The intercept, on the output scale: one, or one an output. Estimated if not given.",
    )
    boost_from_average: bool = declare(
        True, FLAG, "Estimate the intercept from the labels. Giving `base_score` turns this off."
    )
    eval_metric: list[str] = declare([], kinds.METRICS, "What to report. By default, the objective's metric.")
    disable_default_eval_metric: bool = declare(False, FLAG, "Report no metric unless one is named.")
    scale_pos_weight: float = declare(1.0, NON_NEGATIVE, "Multiplies the weight of rows whose label is 1.")
    huber_slope: float = declare(
        1.0,
        real("a number other than 0", lambda slope: slope != 0),
        "The residual at which the pseudo-Huber loss turns from square to linear.",
    )
    tweedie_variance_power: float = declare(
        1.5,
        real("a number from 1 up to, but not including, 2", lambda power: 1 <= power < 2),
        "Near 1 the Tweedie loss is Poisson's; near 2, gamma's.",
    )
    quantile_alpha: list[float] | None = declare(
        None, kinds.LEVELS, "The quantiles that `reg:quantileerror` fits, one output each. It requires them."
    )
    expectile_alpha: list[float] | None = declare(
        None,
        kinds.LEVELS,
        "The expectiles that `reg:expectileerror` fits, one output each. It requires them.",
    )
    aft_loss_distribution: str = declare(
        "normal", choice("normal", "logistic", "extreme"), "The noise on log survival time in `survival:aft`."
    )
    aft_loss_distribution_scale: float = declare(
        1.0, real("a number above 0", lambda scale: scale > 0), "The scale of that noise."
    )


class TreeParameters:
    """Trees"""

    eta: float = declare(0.3, NON_NEGATIVE, "Multiplies each step. 0.5 for gblinear.", "learning_rate")
    gamma: float = declare(0.0, NON_NEGATIVE, "The least gain for which a node is split.", "min_split_loss")
    max_depth: int = declare(6, integer(0), "The deepest level, under either policy; 0 means no limit.")
    max_leaves: int = declare(0, integer(0), "The most leaves in a tree; 0 means no limit.")
    grow_policy: str = declare(
        "depthwise", choice("depthwise", "lossguide"), "Split a level at a time, or the highest gain first."
    )
    min_child_weight: float = declare(1.0, NON_NEGATIVE, "The least sum of hessians in a leaf.")
    min_child_samples: int = declare(
        0, integer(0), "The least rows in a leaf; 0 means no limit. Not in XGBoost."
    )
    extra_trees: bool = declare(
        False, FLAG, "Each node tries one random cut of each feature, in place of all. Not in XGBoost."
    )
    reg_lambda: float = declare(1.0, NON_NEGATIVE, "L2 penalty on weights. 0 for gblinear.", "lambda")
    reg_alpha: float = declare(0.0, NON_NEGATIVE, "L1 penalty on weights.", "alpha")
    max_delta_step: float = declare(0.0, NON_NEGATIVE, "Caps a leaf's weight before `eta`; 0 means no cap.")
    tree_method: str = declare(
        "auto",
        choice("auto", "hist", "approx", "exact"),
        "Split at bins made once (`hist`, which `auto` means), at bins weighted by each round's hessians "
        "(`approx`), or between any two values (`exact`).",
    )
    max_bin: int = declare(256, integer(2), "The most bins for a numeric feature.")
    num_parallel_tree: int = declare(1, integer(1), "Trees grown for each output in a round, then averaged.")
    multi_strategy: str = declare(
        "one_output_per_tree",
        choice("one_output_per_tree", "multi_output_tree"),
        "A tree for each output, or one tree whose leaves are vectors.",
    )
    multi_projection_ratio: float = declare(
        1.0,
        FRACTION,
        "Under `multi_output_tree`, splits are chosen on this share of the outputs' dimensions, drawn at random "
        "for each tree. Leaves still fit every output.",
    )
    monotone_constraints: list[int] | dict[str, int] | None = declare(
        None,
        kinds.SIGNS,
        "Features in which the margin may only rise (1) or fall (-1). A short list is padded with 0.",
    )
    interaction_constraints: list[list[int | str]] | None = declare(
        None, kinds.GROUPS, "Groups of features that may share a path from root to leaf."
    )
    default_direction: str = declare(
        "learn", choice("learn", "left", "right"), "Where `exact` sends missing values."
    )
    opt_dense_col: float = declare(
        1.0,
        FRACTION,
        "Under `exact`, a column that is at least this full sends missing values left, without trying right.",
    )
    updater: str = declare(
        "",
        kinds.UPDATERS,
        "The steps of a round. By default it follows `tree_method`; `shotgun` for gblinear.",
    )
    process_type: str = declare(
        "default", choice("default", "update"), "`update` runs `updater` on a model's trees and grows none."
    )
    refresh_leaf: bool = declare(
        True, FLAG, "The `refresh` updater renews leaf values as well as statistics."
    )


class CategoryParameters:
    """Categories"""

    max_cat_to_onehot: int = declare(
        2**32 - 1,
        integer(1, 2**32 - 1),
        "A feature with fewer categories than this is split one category against the rest, and "
        "by default all are. Others are split into two sets. "
        "It is 4 if one of the three limits on sets below is given.",
    )
    max_cat_threshold: int = declare(64, integer(1), "The most categories tried on one side of a split.")
    cat_smooth: float = declare(
        0.0,
        NON_NEGATIVE,
        "Added to a category's hessian when categories are ordered, and one with fewer rows than this is never "
        "listed in a set. LightGBM's, where it is 10. Not in XGBoost.",
    )
    cat_l2: float = declare(
        0.0,
        NON_NEGATIVE,
        "Added to `reg_lambda` in the gain of a split into two sets. LightGBM's, where it is 10. Not in XGBoost.",
    )
    min_data_per_group: int = declare(
        0,
        integer(0),
        "The least rows on either side of a split into two sets, and between two cuts that are tried. LightGBM's, "
        "where it is 100. Not in XGBoost.",
    )
    unseen_categories: str = declare(
        "missing",
        choice("missing", "error"),
        "Score a category that training never saw as missing, or raise. Not in XGBoost.",
    )


class Sampling:
    """Sampling"""

    subsample: float = declare(1.0, FRACTION, "The share of rows that each tree sees.")
    sampling_method: str = declare(
        "uniform", choice("uniform", "gradient_based"), "Draw rows evenly, or by the size of their gradients."
    )
    colsample_bytree: float = declare(1.0, FRACTION, "The share of features that each tree sees.")
    colsample_bylevel: float = declare(
        1.0, FRACTION, "The share of the tree's features that each level sees."
    )
    colsample_bynode: float = declare(1.0, FRACTION, "The share of the level's features that each node sees.")


class DropoutParameters:
    """Dropout"""

    rate_drop: float = declare(0.0, FRACTION, "The chance that an earlier tree is left out of a round.")
    skip_drop: float = declare(0.0, FRACTION, "The chance that a round drops nothing.")
    one_drop: bool = declare(False, FLAG, "Drop at least one tree in each round that is not skipped.")
    sample_type: str = declare("uniform", choice("uniform", "weighted"), "Drop trees evenly, or by weight.")
    normalize_type: str = declare(
        "tree", choice("tree", "forest"), "A new tree weighs as much as one dropped tree, or as all of them."
    )


class LinearBooster:
    """Linear booster"""

    feature_selector: str = declare(
        "cyclic",
        choice("cyclic", "shuffle", "random", "greedy", "thrifty"),
        "The order of updates. The last three need `updater=coord_descent`.",
    )
    top_k: int = declare(
        0, integer(0), "Features that `greedy` and `thrifty` update in a round; 0 means all."
    )
    tolerance: float = declare(0.0, NON_NEGATIVE, "Stop once no weight moves by more than this in a round.")


class Ranking:
    """Ranking"""

    lambdarank_pair_method: str = declare(
        "topk", choice("topk", "mean"), "Pair the top rows with all others, or each row with random partners."
    )
    lambdarank_num_pair_per_sample: int = declare(
        32, integer(1), "The number of top rows, or of partners. 1 under `mean`."
    )
    lambdarank_normalization: bool = declare(True, FLAG, "Damp the gradients of groups with many pairs.")
    lambdarank_score_normalization: bool = declare(True, FLAG, "Divide a pair's weight by its gap in score.")
    ndcg_exp_gain: bool = declare(True, FLAG, "A label's gain is `2^label - 1`, rather than the label.")
    lambdarank_unbiased: bool = declare(False, FLAG, "Estimate and remove the position bias of click data.")
    lambdarank_bias_norm: float = declare(1.0, NON_NEGATIVE, "Shrinks the position biases towards 1.")


class Compatibility:
    """Accepted for XGBoost's sake"""

    validate_parameters: bool = declare(True, FLAG, "No effect: parameters are always checked.")
    seed_per_iteration: bool = declare(False, FLAG, "No effect: draws always follow the seed and the round.")
    fail_on_invalid_gpu_id: bool = declare(False, FLAG, "No effect on the CPU.")
    sparse_threshold: float = declare(0.2, FRACTION, "No effect: it tunes XGBoost's speed.")
    max_cached_hist_node: int = declare(65536, kinds.INT64, "No effect: histogram memory is capped in bytes.")
    debug_synchronize: bool = declare(False, FLAG, "No effect: it debugs XGBoost's workers.")


class Declared(
    General,
    TaskParameters,
    TreeParameters,
    CategoryParameters,
    Sampling,
    DropoutParameters,
    LinearBooster,
    Ranking,
    Compatibility,
):
    """All the groups. Each group's docstring is its heading on the reference page."""


GROUPS: dict[str, dict[str, Parameter]] = {
    group.__doc__ or group.__name__: {
        name: entry for name, entry in vars(group).items() if isinstance(entry, Parameter)
    }
    for group in Declared.__bases__
}
PARAMETERS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
ALIASES = {entry.alias: name for name, entry in PARAMETERS.items() if entry.alias}

# Names that old scripts still pass, and that change no model in XGBoost either.
RETIRED = tuple(
    """deterministic_histogram enable_categorical lambda_bias n_gpus num_feature num_output_group predictor
    silent single_precision_histogram sketch_eps sketch_ratio use_cuda_async_pool use_label_encoder
    use_rmm""".split()
)
