"""Figures of runs and of labelled arrays. Each function returns a matplotlib Figure.

`run` is what `flowmodes.fit` or `flowmodes.load` returns. `runs` is one of those, or a list or a
dict of them, which are drawn side by side.
"""

from flowmodes.plots.comparison import pareto, seed_agreement, trends
from flowmodes.plots.cycles import cycle
from flowmodes.plots.dynamics import latent_series, latent_spectra, latents_by_case, portraits
from flowmodes.plots.energy import energy_by_modes, energy_over_time, pod_spectrum, training
from flowmodes.plots.latents import correlation, latent_pdfs
from flowmodes.plots.prediction import energy_by_lead, estimates, free_run, sensor_errors
from flowmodes.plots.record import halves, start_up
from flowmodes.plots.spatial import fields, mean_flow, ranked_modes, reconstructions, traversals
from flowmodes.plots.statistics import stresses, tke, wavenumber_spectrum

__all__ = [
    "correlation",
    "cycle",
    "energy_by_lead",
    "energy_by_modes",
    "energy_over_time",
    "estimates",
    "fields",
    "free_run",
    "halves",
    "latent_pdfs",
    "latent_series",
    "latent_spectra",
    "latents_by_case",
    "mean_flow",
    "pareto",
    "pod_spectrum",
    "portraits",
    "ranked_modes",
    "reconstructions",
    "seed_agreement",
    "sensor_errors",
    "start_up",
    "stresses",
    "tke",
    "training",
    "traversals",
    "trends",
    "wavenumber_spectrum",
]
