"""Every public name."""

from bayeskit.api.comparison import Comparison
from bayeskit.api.curve import Curve
from bayeskit.api.fit import Fit
from bayeskit.api.model import Model, formula
from bayeskit.datasets import example, example_path
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.cauchy import Cauchy, HalfCauchy
from bayeskit.declaration.distributions.exponential import Exponential
from bayeskit.declaration.distributions.gamma import Gamma, InverseGamma
from bayeskit.declaration.distributions.laplace import Laplace
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.distributions.normal import HalfNormal, Normal
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.distributions.student_t import HalfStudentT, StudentT
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.declaration.expressions import dot
from bayeskit.declaration.functions import (
    col,
    cos,
    exp,
    expit,
    invcloglog,
    invprobit,
    log,
    log1p,
    logit,
    mean,
    odds,
    sin,
    sqrt,
    sum,
    tanh,
)
from bayeskit.declaration.parameters import bounded, positive, probability, real
from bayeskit.errors import (
    BayeskitError,
    BayeskitWarning,
    ConvergenceError,
    DataError,
    EstimateWarning,
    ModelError,
    NotApplicableError,
    NotEstimableError,
    SamplingWarning,
    UnboundedLikelihoodError,
)
from bayeskit.results.interval import Interval

__all__ = [
    "BayeskitError",
    "BayeskitWarning",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Cauchy",
    "Comparison",
    "ConvergenceError",
    "Curve",
    "DataError",
    "EstimateWarning",
    "Exponential",
    "Fit",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Interval",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Model",
    "ModelError",
    "Normal",
    "NotApplicableError",
    "NotEstimableError",
    "Poisson",
    "SamplingWarning",
    "StudentT",
    "UnboundedLikelihoodError",
    "Uniform",
    "bounded",
    "col",
    "cos",
    "dot",
    "example",
    "example_path",
    "exp",
    "expit",
    "formula",
    "invcloglog",
    "invprobit",
    "log",
    "log1p",
    "logit",
    "mean",
    "odds",
    "positive",
    "probability",
    "real",
    "sin",
    "sqrt",
    "sum",
    "tanh",
]
