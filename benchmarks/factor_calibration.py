"""Whether the factor model's stated probabilities can be believed, and what misleads it.

python -m benchmarks.factor_calibration {prior,starts,contrast,robustness} [--sets N]
"""

import argparse

import jax
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpyro.infer import Predictive
from scipy import signal, stats

import bmgffm
from benchmarks.factor_scenarios import rv, simulate
from bmgffm import bases
from bmgffm.curves.reading import Columns, read_curves
from bmgffm.curves.space import Space
from bmgffm.inference import Plan, sample
from bmgffm.inference.factor import FACTOR_KERNEL, factor_data, initial_state
from bmgffm.models import factor_model, factor_prior
from bmgffm.models.factor import noise_variance, signal_covariance

FIRST_SEED = 4000


def prior(sets: int) -> None:
    """Data sets from the default prior: two groups of 30 curves on 24 points, unstandardised."""
    grid, group = np.linspace(0, 1, 24), np.repeat([0, 1], 30)
    space = Space(0.0, 1.0, 0.0, 1.0, bases.even_knots(0, 1, 16))
    beliefs, design = factor_prior(space), space.design(grid)
    with jax.enable_x64(True):
        draw = Predictive(factor_model, num_samples=sets)
        truth = draw(jax.random.key(FIRST_SEED), beliefs, design, group)
        signals = jax.vmap(lambda *x: signal_covariance(*x, beliefs))(
            truth["loadings"], truth["residual"]
        )
        truth = jax.device_get(
            truth | {"signal": signals, "noise": noise_variance(truth["residual"])}
        )

    stated, ranks, rng = [], [], np.random.default_rng(0)
    for i, values in enumerate(truth["values"]):
        curves = read_curves({0: values[:30], 1: values[30:]}, Columns(group="group"), grid)
        data = factor_data(curves, space, beliefs)
        draws = sample(
            FACTOR_KERNEL,
            data,
            lambda *x, data=data: initial_state(data, *x),
            Plan(seed=i, draws=500),
            settled=bool,
        ).draws
        draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in draws.items()}
        rows, tally = np.unique(draws["counts"], axis=0, return_counts=True)
        stated += zip(tally / tally.sum(), (rows == truth["counts"][i]).all(axis=1), strict=True)
        pairs = {
            "mean": (draws["mean"][:, 0] @ design[12], truth["mean"][i, 0] @ design[12]),
            "noise": (draws["noise"][:, 1], truth["noise"][i, 1]),
            "shared count": (draws["counts"][:, 0], truth["counts"][i, 0]),
            "specific count": (draws["counts"][:, 2], truth["counts"][i, 2]),
        }
        for name, b in (("shared variance", 0), ("specific variance", 1)):
            found, true = draws["loadings"][:, b] @ design[6], truth["loadings"][i, b] @ design[6]
            pairs[name] = np.sum(found**2, axis=-1), np.sum(true**2)
        ranks.append(
            {k: np.mean(x < t) + rng.random() * np.mean(x == t) for k, (x, t) in pairs.items()}
        )

    table = pd.DataFrame(stated, columns=["stated", "true"])
    bins = pd.cut(table["stated"], [0, 0.1, 0.5, 0.9, 1.0])
    print(table.groupby(bins).agg(["mean", "size"]).round(3))
    print("Kolmogorov-Smirnov p-values of the ranks:")
    print(pd.DataFrame(ranks).apply(lambda x: stats.kstest(x, "uniform").pvalue).round(3))


def starts(sets: int) -> None:
    """Even chains start all shared and odd ones all specific."""
    rows = []
    for name in ("mixed", "noisy", "four_groups"):
        for seed in range(FIRST_SEED, FIRST_SEED + sets):
            fit = bmgffm.fit_factors(simulate(name, seed)[0], group="group")
            modal = (fit.run.draws["counts"] == fit.configurations().to_numpy()[0, :-1]).all(-1)
            sides = [modal[0::2].astype(float), modal[1::2].astype(float)]
            gap = sides[0].mean() - sides[1].mean()
            error = np.hypot(*map(array_stats.mcse, sides))
            rows.append({"scenario": name, "gap": abs(gap), "gap / MCSE": abs(gap) / error})
    print(pd.DataFrame(rows).groupby("scenario").agg(["mean", "max"]).round(3))


def contrast(sets: int) -> None:
    """How often the simultaneous band excludes zero when the means are equal."""
    wrong = 0
    for seed in range(FIRST_SEED, FIRST_SEED + sets):
        table, _ = bmgffm.simulate(mean_gap=0.0, seed=seed)
        fit = bmgffm.fit_factors(table, group="group", chains=1, draws=500)
        wrong += bool(fit.contrast("g0", "g1").differs.any())
    print(f"The band excludes zero in {wrong} of {sets} data sets.")


def robustness(sets: int) -> None:
    """`mixed` spoilt in four ways, with and without the curves' scales and the background."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + sets):
        table, truth = simulate("mixed", seed)
        rng, means = np.random.default_rng(seed), np.repeat(truth.means, 80, axis=0)
        latent = np.vstack(truth.curves) - means
        noise = table["value"].to_numpy().reshape(160, -1) - means - latent
        serial = signal.lfilter([0.6], [1, -0.8], np.hstack([noise[::-1], noise]))[:, 60:]
        blink = 10 * (latent + noise).std() * np.exp(-(((truth.grid - 0.3) / 0.06) ** 2))
        spoilt = {
            "none": latent + noise,
            "t3 scores": latent / np.sqrt(rng.chisquare(3, (160, 1))) + noise,
            "artefact": (latent + noise) * np.where(np.arange(160) == 7, 10, 1)[:, None],
            "blink": latent + noise + np.outer(np.arange(160) == 7, blink),
            "AR(1) noise": latent + serial,
        }
        for flaw, values in spoilt.items():
            for default in (True, False):
                fit = bmgffm.fit_factors(
                    table.assign(value=(means + values).ravel()),
                    group="group",
                    chains=2,
                    draws=300,
                    **({} if default else {"robust": False, "background": False, "spike": 0.0}),
                )
                counts = fit.configurations().to_numpy()[0, :-1]
                rows.append(
                    {
                        "flaw": flaw,
                        "default": default,
                        "right": counts.tolist() == [3, 2, 2],
                        "factors": counts.sum(),
                        "shared RV": rv(
                            fit.covariance().shared.to_numpy(), truth.shared @ truth.shared.T
                        ),
                        "named": len(fit.outliers()),
                    }
                )
    print(pd.DataFrame(rows).groupby(["flaw", "default"], sort=False).mean().round(2))


if __name__ == "__main__":
    studies = {"prior": (prior, 600), "starts": (starts, 5), "contrast": (contrast, 200)}
    studies["robustness"] = robustness, 10
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--sets", type=int)
    options = parser.parse_args()
    study, sets = studies[options.study]
    study(options.sets or sets)
