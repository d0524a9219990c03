"""The factor model on real curves: convergence, held-out curves, small studies and classification.

    python -m benchmarks.factor_real FOLDER {seeds,held-out,small,classify} [SET ...]

FOLDER holds the files named in `SETS`; docs/factor-benchmarks.md says where they come from.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.factor_peers import as_arrays, baseline, from_baseline, pca
from benchmarks.timing import timed

CHANNELS = ("FZ", "CZ", "PZ", "OZ", "P7", "P8", "PO7", "PO8")
SETS = {  # file, id, group, time, value
    "growth": (None, ["child"], "sex", "age", "height"),
    **{c: ("eeg_alcohol_114x64.csv", ["subject"], "group", "time_ms", c) for c in CHANNELS},
    "erp_alcohol": ("eeg_alcohol_20x256.csv", ["subject", "condition"], "group", "time_ms", "PZ"),
    "erp_impulsivity": ("erp_impulsivity.csv", ["subject", "condition"], "group", "time_ms", "CZ"),
    "phoneme": ("phoneme.csv", ["curve"], "phoneme", "freq", "logp"),
    "tecator": ("tecator.csv", ["sample"], "fat_group", "wavelength_nm", "absorbance"),
    "weather": ("canadian_weather.csv", ["station"], "region", "day", "temp_c"),
    "dti": ("dti_cca.csv", ["subject"], "group", "position", "cca"),
    "bone": ("bone_density.csv", ["idnum"], "sex", "age", "spnbmd"),
    "cd4": ("cd4_macs.csv", ["id"], "smoke", "visit", "cd4"),
}
MASKS = 30  # random quarters of each curve; with one, chance decides between the methods
STUDIES, STUDY_CURVES = 10, 12  # small studies of each set, and the curves in each of their groups
SHORT = {"group": "group", "chains": 2, "draws": 500}  # predictions settle long before the shares


def read(folder: Path, name: str) -> pd.DataFrame:
    file, ids, *rest = SETS[name]
    table = pd.read_csv(folder / file) if file else bmgffm.datasets.growth()
    named = table[rest].set_axis(["group", "time", "value"], axis=1)
    return named.assign(id=table.groupby(ids).ngroup())


def seeds(table: pd.DataFrame, options: argparse.Namespace) -> dict:
    fits, seconds = [], []
    for seed in options.seeds:
        fit, spent = timed(
            bmgffm.fit_factors, table, group="group", seed=seed, max_sweeps=options.max_sweeps
        )
        shares = fit.variance_shares().estimate.to_numpy().round(3).tolist()
        print(f"  seed {seed}, {spent:.0f} CPU s: {shares} {fit.verdict}", flush=True)
        fits.append(fit)
        seconds.append(spent)
    checks = pd.concat(fit.diagnostics().filter(regex="^(group|variance)", axis=0) for fit in fits)
    return {
        "converged": sum(fit.converged for fit in fits),
        "sweeps": int(np.median([fit.run.sweeps for fit in fits])),
        "R-hat": checks["r_hat"].max(),
        "ESS": checks["ess_bulk"].min(),
        "share range": np.ptp([fit.variance_shares().estimate for fit in fits], axis=0).max(),
        "CPU s": np.median(seconds),
    }


def held_out(table: pd.DataFrame, options: argparse.Namespace) -> dict:
    """Every fourth curve: its log density, and the error of completing it from random quarters."""
    table = table[table.groupby("id")["value"].transform("count") == table["time"].nunique()]
    table = table.sort_values(["group", "id", "time"])
    is_new = table.groupby(["group", "id"]).ngroup() % 4 == 3
    train, new = table[~is_new], table[is_new]
    groups, grid = as_arrays(train)
    curves = new["value"].to_numpy().reshape(-1, grid.size)
    owner = np.searchsorted(train["group"].unique(), new["group"].to_numpy()[:: grid.size])
    quarter = np.arange(grid.size) % 4 == 0
    seen = np.random.default_rng(0).permuted(np.tile(quarter, (MASKS, len(curves), 1)), axis=2)

    def error(completed: list) -> float:
        return np.sqrt(np.mean((np.array(completed) - curves)[~seen] ** 2))

    fit = bmgffm.fit_factors(train, **SHORT)
    ours = [fit.predict(new[mask.ravel()]).estimate.sel(id=new["id"].unique()) for mask in seen]
    densities, errors = {"density": fit.log_density(new).mean()}, {"RMSE": error(ours)}
    peers = {
        "plain": from_baseline(baseline(train)),
        "pooled": pca(groups, pooled=True),
        "by group": pca(groups, pooled=False),
    }
    for name, peer in peers.items():
        terms = [peer.log_density(g, curves[owner == g]) for g in np.unique(owner)]
        densities[f"density, {name}"] = np.concatenate(terms).mean()
        cases = [zip(owner, curves, map(np.flatnonzero, mask), strict=True) for mask in seen]
        errors[f"RMSE, {name}"] = error([[peer.complete(*case) for case in x] for x in cases])
    return densities | errors


def small(table: pd.DataFrame, options: argparse.Namespace) -> dict:
    """Two small groups with one known mean and covariance: those of the set's largest group.

    Each curve is that mean plus or minus a real curve's distance from it.
    """
    wide = table.pivot(index=["group", "id"], columns="time", values="value").dropna()
    curves = max((own.to_numpy() for _, own in wide.groupby("group")), key=len)
    truth, rows = curves.mean(axis=0), []
    for seed in range(STUDIES):
        rng = np.random.default_rng(seed)
        chosen = rng.permutation(curves - truth)[: 2 * STUDY_CURVES].reshape(2, STUDY_CURVES, -1)
        groups = truth + rng.choice([-1, 1], (2, STUDY_CURVES, 1)) * chosen
        fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=wide.columns, **SHORT)
        means, specific = fit.means(), fit.variance_shares().sel(part="specific")
        rows.append(
            {
                "error": float(((means.estimate - truth) ** 2).mean()),
                "averages' error": np.mean((groups.mean(axis=1) - truth) ** 2),
                "cover": float(((means.lower < truth) & (means.upper > truth)).mean()),
                "false contrast": bool(fit.contrast(0, 1).differs.any()),
                "false specific": bool((specific.lower > 0.01).any()),
            }
        )
    found = pd.DataFrame(rows).mean().to_dict()
    return {"RMSE / averages'": np.sqrt(found.pop("error") / found.pop("averages' error"))} | found


def classify(table: pd.DataFrame, options: argparse.Namespace) -> dict:
    """Five-fold accuracy, beside linear discriminant analysis on principal components."""
    wide = table.pivot(index=["id", "group"], columns="time", values="value")
    ids, labels = (wide.index.get_level_values(level).to_numpy() for level in (0, 1))
    folds = np.random.default_rng(0).permutation(len(wide)) % 5
    right: dict[str, list[bool]] = {}
    for fold in range(5):
        is_new = table["id"].isin(ids[folds == fold])
        fit = bmgffm.fit_factors(table[~is_new], **SHORT)
        guesses = {"accuracy": fit.classify(table[is_new]).idxmax(axis=1).to_numpy()}
        train, new = wide[folds != fold], wide[folds == fold].to_numpy()
        axes = np.linalg.svd(train - train.mean(), full_matrices=False)[2]
        for rank in (5, 10, 20):
            scores = train @ axes[:rank].T
            centres = scores.groupby("group").mean()
            precision = np.linalg.inv((scores - scores.groupby("group").transform("mean")).cov())
            gaps = (new @ axes[:rank].T)[:, None] - centres.to_numpy()
            costs = np.sum(gaps @ precision * gaps, -1) / 2 - np.log(
                scores.groupby("group").size().to_numpy()
            )
            guesses[f"LDA, {rank} components"] = centres.index[costs.argmin(axis=1)]
        for name, guess in guesses.items():
            right.setdefault(name, []).extend(guess == labels[folds == fold])
    return {name: np.mean(hits) for name, hits in right.items()}


if __name__ == "__main__":
    studies = {"seeds": seeds, "held-out": held_out, "small": small, "classify": classify}
    defaults = {"seeds": list(SETS), "held-out": list(SETS)[:-2], "classify": ["phoneme"]}
    defaults["small"] = ["PZ", "OZ", "erp_alcohol", "erp_impulsivity", "growth", "dti"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("study", choices=studies)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--max-sweeps", type=int)
    options = parser.parse_args()
    for name in options.sets or defaults[options.study]:
        row = studies[options.study](read(options.folder, name), options)
        print(name, *(f"{key} {value:.5g}" for key, value in row.items()), sep="; ", flush=True)
