"""XGBoost's other tree methods and boosters."""

from typing import Any

from benchmarks.race import Row, Suite
from benchmarks.work import Train


def _row(name: str, title: str, data: str, rounds: int, **params: Any) -> Row:
    return Row(
        f"family/{name}", f"{title}, {rounds} round{'s' * (rounds > 1)}", Train(data, rounds, params), 2
    )


SUITE = Suite(
    "Tree methods, boosters and ranking",
    "`DMatrix` and `train`. The loss is the objective's default metric, or 1 minus it for ranking.",
    [
        _row("exact", "exact, 50k x 28", "small", 15, tree_method="exact"),
        _row("exact-ames", "exact, Ames one-hot coded", "ames_onehot", 100, tree_method="exact"),
        _row("exact-sparse", "exact, IMDB words", "imdb_bow", 10, tree_method="exact"),
        _row("approx", "approx, 200k x 28", "medium", 6, tree_method="approx"),
        _row("gblinear", "gblinear, 200k x 28", "medium", 30, booster="gblinear"),
        _row("gblinear-sparse", "gblinear, IMDB words", "imdb_bow", 30, booster="gblinear", reg_lambda=0.01),
        _row(
            "gblinear-descent",
            "gblinear by coord_descent, 200k x 28",
            "medium",
            30,
            booster="gblinear",
            updater="coord_descent",
        ),
        _row("dart", "dart, 50k x 28", "small", 40, booster="dart", rate_drop=0.1),
        _row(
            "forest",
            "A forest of 50 trees, 50k x 28",
            "small",
            1,
            num_parallel_tree=50,
            eta=1,
            subsample=0.8,
            colsample_bynode=0.8,
        ),
        _row("rank-ndcg", "rank:ndcg, MQ2008", "mq2008", 50),
        _row("rank-pairwise", "rank:pairwise, MQ2008", "mq2008", 50, objective="rank:pairwise"),
        _row("rank-x50", "rank:ndcg, MQ2008 fifty times over", "mq2008_x50", 10),
    ],
)
