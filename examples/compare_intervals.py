"""Compare three 95% intervals for the noise correlation, on a table with 90% null rows."""

import numpy as np
from matplotlib.figure import Figure

import mixcor_ppl as mc

TRUE_RHO = 0.8
Z = mc.simulate(2000, TRUE_RHO, pi=[27, 1, 1, 1], effect_sd=3, seed=2).Z
Ulist = mc.expand_cov(mc.cov_canonical(Z), mc.autoselect_grid(Z))

fit = mc.map_fit(Z)
posteriors = {
    "documented posterior": mc.sample(Z, Ulist, prior="nullbiased", chains=2),
    "default posterior": mc.sample(Z, chains=2),
}
draws = {name: idata.posterior["rho"].values.ravel() for name, idata in posteriors.items()}
intervals = {"MAP and profile interval": mc.confint(fit, Z).to_numpy()[0]}
intervals |= {name: np.quantile(rho, [0.5, 0.025, 0.975]) for name, rho in draws.items()}
for name, (estimate, lower, upper) in intervals.items():
    outcome = "covers" if lower < TRUE_RHO < upper else "misses"
    print(f"{name}: {estimate:.3f}, from {lower:.3f} to {upper:.3f}, {outcome} the truth")

figure = Figure(figsize=(8, 5.5), layout="constrained")
density_ax, interval_ax = figure.subplots(2, sharex=True, height_ratios=(3, 1))
profile = mc.profile(fit, Z)
likelihood = np.exp(-profile["deviance"] / 2)
likelihood /= np.trapezoid(likelihood, profile["rho"])
density_ax.plot(profile["rho"], likelihood, label="profile likelihood, normalized")
for name, rho in draws.items():
    density_ax.hist(rho, bins=30, density=True, alpha=0.5, label=name)
for name, (estimate, lower, upper) in intervals.items():
    interval_ax.errorbar(estimate, name, xerr=[[estimate - lower], [upper - estimate]], fmt="o")
for ax in (density_ax, interval_ax):
    ax.axvline(TRUE_RHO, color="black", linestyle=":", label="truth")
density_ax.set(ylabel="density", title="The noise correlation with 90% null rows")
density_ax.legend()
interval_ax.set(xlabel="rho, with 95% intervals", ylim=(2.5, -0.5))
figure.savefig("compare_intervals.png")
