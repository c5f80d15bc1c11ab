"""Every public name."""

from bayeskit.api.comparison import Comparison
from bayeskit.api.confidence import adjust
from bayeskit.api.curve import Curve
from bayeskit.api.empirical import EmpiricalDistribution, empirical
from bayeskit.api.equations import Equations, equations
from bayeskit.api.fit import Fit
from bayeskit.api.model import Model, formula, from_pymc
from bayeskit.api.pooling import combine, load
from bayeskit.api.surface import Surface
from bayeskit.api.survey import Survey, survey
from bayeskit.datasets import example, example_path
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.beta_binomial import BetaBinomial
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.categorical import Categorical, Dirichlet, Multinomial
from bayeskit.declaration.distributions.cauchy import Cauchy, HalfCauchy
from bayeskit.declaration.distributions.cox import Cox
from bayeskit.declaration.distributions.exponential import Exponential, ShiftedExponential
from bayeskit.declaration.distributions.gamma import Gamma, InverseGamma, ScaledInverseChi
from bayeskit.declaration.distributions.geometric import Geometric
from bayeskit.declaration.distributions.hypergeometric import HyperGeometric
from bayeskit.declaration.distributions.laplace import Laplace
from bayeskit.declaration.distributions.logistic import Logistic
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.distributions.multivariate_normal import LKJCorr, MvNormal
from bayeskit.declaration.distributions.negative_binomial import NegativeBinomial
from bayeskit.declaration.distributions.normal import HalfNormal, Normal
from bayeskit.declaration.distributions.ordinal import OrderedLogistic
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.distributions.priors import Flat, HalfFlat
from bayeskit.declaration.distributions.quasi_binomial import QuasiBinomial
from bayeskit.declaration.distributions.quasi_poisson import QuasiPoisson
from bayeskit.declaration.distributions.student_t import HalfStudentT, StudentT
from bayeskit.declaration.distributions.uniform import DiscreteUniform, Uniform
from bayeskit.declaration.distributions.weibull import Weibull
from bayeskit.declaration.distributions.zero_inflated_poisson import ZeroInflatedPoisson
from bayeskit.declaration.effects import latent
from bayeskit.declaration.expressions import dot
from bayeskit.declaration.functions import (
    col,
    cos,
    exp,
    expit,
    expm1,
    invcloglog,
    invprobit,
    log,
    log1p,
    loggamma,
    logit,
    mean,
    odds,
    sin,
    sqrt,
    sum,
    tanh,
    where,
)
from bayeskit.declaration.parameters import bounded, correlation, integer, ordered, positive, probability, real, simplex
from bayeskit.errors import (
    BayeskitError,
    BayeskitWarning,
    ConvergenceError,
    DataError,
    DataWarning,
    EstimateWarning,
    ImproperPosteriorError,
    ModelError,
    NotApplicableError,
    NotEstimableError,
    ReplicateWarning,
    SamplingWarning,
    UnboundedLikelihoodError,
)
from bayeskit.results.interval import Interval
from bayeskit.tables.files import read

__all__ = [
    "BayeskitError",
    "BayeskitWarning",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Comparison",
    "ConvergenceError",
    "Cox",
    "Curve",
    "DataError",
    "DataWarning",
    "Dirichlet",
    "DiscreteUniform",
    "Distribution",
    "EmpiricalDistribution",
    "Equations",
    "EstimateWarning",
    "Exponential",
    "Fit",
    "Flat",
    "Gamma",
    "Geometric",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "HyperGeometric",
    "ImproperPosteriorError",
    "Interval",
    "InverseGamma",
    "LKJCorr",
    "Laplace",
    "LogNormal",
    "Logistic",
    "Model",
    "ModelError",
    "Multinomial",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "NotApplicableError",
    "NotEstimableError",
    "OrderedLogistic",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "ReplicateWarning",
    "SamplingWarning",
    "ScaledInverseChi",
    "ShiftedExponential",
    "StudentT",
    "Surface",
    "Survey",
    "UnboundedLikelihoodError",
    "Uniform",
    "Weibull",
    "ZeroInflatedPoisson",
    "adjust",
    "bounded",
    "col",
    "combine",
    "correlation",
    "cos",
    "dot",
    "empirical",
    "equations",
    "example",
    "example_path",
    "exp",
    "expit",
    "expm1",
    "formula",
    "from_pymc",
    "integer",
    "invcloglog",
    "invprobit",
    "latent",
    "load",
    "log",
    "log1p",
    "loggamma",
    "logit",
    "mean",
    "odds",
    "ordered",
    "positive",
    "probability",
    "read",
    "real",
    "simplex",
    "sin",
    "sqrt",
    "sum",
    "survey",
    "tanh",
    "where",
]
