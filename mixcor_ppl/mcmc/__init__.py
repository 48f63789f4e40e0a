"""The NumPyro distribution and model, NUTS on them, and results for ArviZ.

Start at `sampling.py`. `sample`, and `sample_model` in `custom_models.py`, each build a
`BoundModel`, and pass it to `sampler.run.draw_posterior` and `datatree.GroupBuilder`.

theta (D,) holds all latent sites of a model: simplex weights as they are, and every other site in
NumPyro's unconstrained coordinates.
"""
