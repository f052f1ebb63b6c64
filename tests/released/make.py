"""Writes an archive of everything that the installed Hornbeam saves, from made-up data, with what each file says.

Run `python make.py version-N.zip` once for each released format version, from the commit that released it.
Never rewrite an archive.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

import hornbeam as hb

ROWS = np.arange(48)
Y = ROWS % 3 + (ROWS >= 30) * 2 + ROWS % 4 / 2 + (ROWS % 5 == 0)


def inputs():
    """By formula, as NumPy's random streams may change. Later releases may add inputs, but change none."""
    numbers = np.c_[ROWS % 3, ROWS >= 30, ROWS % 4, ROWS % 5].astype(float)
    frame = {
        "time[s]": 1_700_000_000 + ROWS,
        "text": pd.Categorical(np.array(["é", "b", "a"])[ROWS % 3], ["é", "unused", "b", "a"]),
        "level": pd.Categorical(ROWS % 4 / 2),
        "marked": np.where(ROWS % 5, ROWS % 5, -999.0),
        "empty": np.nan,
    }
    dated = {
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS, unit="D"),
        "wait": pd.to_timedelta(ROWS % 4, unit="min"),
        "text": np.array(["é", "b", "a"])[ROWS % 3],
        "store": pd.Categorical(ROWS % 5 * 10),
    }
    return {
        "numbers": numbers,
        "sparse": sp.csr_matrix(numbers),
        "frame": pd.DataFrame(frame),
        "dated": pd.DataFrame(dated),
        "levels": pd.DataFrame({"c": pd.Categorical(ROWS % 12)}),
        "long": pd.DataFrame(dated).iloc[np.arange(240) * 7 % 48].assign(row=np.arange(240) % 11),
    }


def table_text():
    """A file with most kinds of cell that the command line reads."""
    rows = []
    for i in range(240):
        price = Y[i % 48] + i**3 % 101 / 16
        cells = [
            i,
            f"{13 + i % 15}/0{1 + i % 9}/2024",
            f"{i % 24}:30",
            f"{i % 7},5",
            "?" if i % 6 == 0 else i % 5,
        ]
        cells += [f"00{i % 4}", ["NA", "north", "south", ""][i % 4], ["true", "false"][i % 2]]
        cells += [str(price).replace(".", ","), "hi" if price > 6 else "lo"]
        rows.append(";".join(map(str, cells)))
    return "\n".join(["id;day;time;size;rooms;code;region;flag;price;band", *rows, ""])


COMMANDS = {
    "command-auto": "--target price --drop band",
    "command-auto-classes": "--target band --drop price",
    "command-booster": "--target price --drop band --rounds 8",
    "command-booster-classes": "--target band --drop price --rounds 8",
}


def run_command(line, folder):
    command = [sys.executable, "-m", "hornbeam", *line.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=True).stdout


def models():
    numbers, sparse, frame, dated, levels, long = inputs().values()
    small, names = {"n_estimators": 3, "max_depth": 3}, np.array(["lo", "mid", "hi"])[np.digitize(Y, [2, 4])]
    stopped = hb.XGBClassifier(**small, class_weight={"hi": 2}, early_stopping_rounds=1, subsample=0.9)
    coded = hb.DMatrix(numbers, np.c_[Y, -Y], feature_types=["c", "q", "q", "c"])
    offset = hb.XGBRegressor(**small, objective="count:poisson").fit(numbers, Y, base_margin=ROWS / 48)
    many = hb.XGBRegressor(**small).fit(levels, Y)
    long_y = Y[np.arange(240) * 7 % 48] + np.arange(240) ** 3 % 101 / 20 - 2.5  # noise keeps the models small
    long_names = np.array(["lo", "mid", "hi"])[np.digitize(long_y, [2, 4])]
    return {
        "regressor": ("frame", hb.XGBRegressor(**small, missing=-999).fit(frame, Y + 1.7e9)),
        "classifier": ("frame", stopped.fit(frame, names, eval_set=[(frame, names[::-1])], verbose=False)),
        "ranker": ("numbers", hb.XGBRanker(**small).fit(numbers, Y.round(), qid=ROWS // 12)),
        "forest": ("numbers", hb.XGBRFRegressor(**small).fit(numbers, Y)),
        "forest-classifier": ("numbers", hb.XGBRFClassifier(**small).fit(numbers, Y > 3)),
        "linear": ("numbers", hb.XGBClassifier(n_estimators=3, booster="gblinear").fit(numbers, names)),
        "dropout": ("numbers", hb.train(small | {"one_drop": 1}, hb.DMatrix(sparse, Y))),
        "vector": ("numbers", hb.train(small | {"multi_strategy": "multi_output_tree"}, coded)),
        "dates": ("dated", hb.XGBRegressor(**small).fit(dated, Y)),
        "offset": ("numbers", offset),
        "partitions": ("levels", many),
        "cox": ("numbers", hb.XGBRegressor(**small, objective="survival:cox").fit(numbers, Y + 1)),
        "monotone": ("numbers", hb.XGBRegressor(**small, monotone_constraints=(1, 0, -1)).fit(sparse, Y)),
        "commoner-positive": (
            "numbers",
            hb.XGBClassifier(**small, scale_pos_weight=2).fit(numbers, np.where(Y > 4, "bad", "good")),
        ),
        "classic-regressor": (
            "dated",
            hb.GradientBoostingRegressor(**small, loss="huber", subsample=0.8).fit(dated, Y),
        ),
        "classic-classifier": ("frame", hb.GradientBoostingClassifier(**small).fit(frame, names)),
        "classic-binary": (
            "numbers",
            hb.GradientBoostingClassifier(**small, loss="exponential").fit(sparse, Y > 3),
        ),
        "adaboost-classifier": ("dated", hb.AdaBoostClassifier(n_estimators=4).fit(dated, names)),
        "adaboost-real": (
            "numbers",
            hb.AdaBoostClassifier(n_estimators=4, algorithm="SAMME.R").fit(numbers, Y > 3),
        ),
        "adaboost-regressor": ("frame", hb.AdaBoostRegressor(n_estimators=4, random_state=0).fit(frame, Y)),
        "auto-regressor": ("long", hb.AutoRegressor().fit(long, long_y)),
        "auto-classifier": ("long", hb.AutoClassifier().fit(long, long_names)),
        "auto-binary": ("numbers", hb.AutoClassifier(cv=3).fit(numbers, Y + ROWS**3 % 11 / 3 > 4)),
    }


def matrices():
    given = inputs()
    return {
        "frame": hb.DMatrix(given["frame"], Y, weight=ROWS % 2 + 1, base_margin=ROWS / 48, missing=-999),
        "dated": hb.DMatrix(given["dated"], Y, feature_weights=[1, 2, 3, 4]),
        "sparse": hb.DMatrix(given["sparse"], Y.round(), qid=ROWS // 12, feature_names=list("abcd")),
    }


def outputs(model, x):
    """All that a model says about some rows and about itself."""
    found = {}
    for method in ("predict", "predict_proba", "decision_function", "predict_interval", "shap_values"):
        if hasattr(model, method) and not isinstance(model, hb.Booster):
            found[method] = getattr(model, method)(x).tolist()
    for attribute in ("feature_importances_", "classes_", "estimator_weights_", "train_score_"):
        if hasattr(model, attribute):
            found[attribute] = getattr(model, attribute).tolist()
    if isinstance(model, hb.Booster | hb.XGBModel):
        booster = model if isinstance(model, hb.Booster) else model.get_booster()
        found["margins"] = booster.inplace_predict(x, predict_type="margin").tolist()
        found["attributes"] = booster.attributes()
        found["params"] = json.loads(json.dumps(booster.model.params))
    return found


def contents(matrix):
    """All that a matrix holds."""
    fields = ("label", "weight", "base_margin", "feature_weights")
    return {field: matrix.get_float_info(field).tolist() for field in fields} | {
        "data": matrix.get_data().toarray().tolist(),
        "groups": matrix.get_group().tolist(),
        "names": matrix.feature_names,
        "types": matrix.feature_types,
    }


def main(path):
    expected = {"models": {}, "matrices": {}, "commands": {}}
    with zipfile.ZipFile(path, "x", zipfile.ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for name, (source, model) in models().items():
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
            model.save_model(folder / f"{name}.json")
            if not name.startswith(("auto", "adaboost")):  # these are JSON under any name
                model.save_model(folder / f"{name}.ubj")
            about = {"class": type(model).__name__, "input": source}
            expected["models"][name] = about | {"outputs": outputs(model, inputs()[source])}
        for name, matrix in matrices().items():
            (folder / f"matrix-{name}.pickle").write_bytes(pickle.dumps(matrix, protocol=5))
            matrix.save_binary(folder / f"matrix-{name}.buffer")
            expected["matrices"][name] = contents(matrix)
        (folder / "table.csv").write_text(table_text(), encoding="utf-8")
        for name, options in COMMANDS.items():
            run_command(
                f"train table.csv --id id --categorical code --na ? {options} --out {name}.json", folder
            )
            expected["commands"][name] = run_command(f"predict {name}.json table.csv", folder)
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)
        archive.writestr("expected", json.dumps(expected))


if __name__ == "__main__":
    main(sys.argv[1])
