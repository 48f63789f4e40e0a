# The public names. `__init__.py` reads this file, and imports each name on first use.
from . import plots as plots
from .covariances.canonical import cov_canonical as cov_canonical
from .covariances.data_driven import cov_ed as cov_ed
from .covariances.data_driven import cov_learned as cov_learned
from .covariances.data_driven import cov_pca as cov_pca
from .covariances.fixed import cov_fixed as cov_fixed
from .covariances.grid import autoselect_grid as autoselect_grid
from .covariances.grid import expand_cov as expand_cov
from .data.dataset import Data as Data
from .data.subsets import random_rows as random_rows
from .data.subsets import strong_rows as strong_rows
from .estimation.map_fit import map_fit as map_fit
from .exceptions import MixcorWarning as MixcorWarning
from .files.ld_scores import read_ld_scores as read_ld_scores
from .files.rds import read_rds as read_rds
from .files.rds import write_rds as write_rds
from .files.reading import read_table as read_table
from .intervals.confint import confint as confint
from .intervals.confint import profile as profile
from .mcmc.comparison import loo as loo
from .mcmc.custom_models import from_numpyro as from_numpyro
from .mcmc.custom_models import sample_model as sample_model
from .mcmc.distribution import MixtureNoise as MixtureNoise
from .mcmc.model import model as model
from .mcmc.model import uniform_correlation as uniform_correlation
from .mcmc.predictive import predictive_check as predictive_check
from .mcmc.sampling import sample as sample
from .results.fit import Fit as Fit
from .results.fit import load as load
from .shrinkage.draws import draw_effects as draw_effects
from .shrinkage.effects import Effects as Effects
from .shrinkage.shrink import shrink as shrink
from .simulation import roc as roc
from .simulation import rrmse as rrmse
from .simulation import simulate as simulate

__version__: str
