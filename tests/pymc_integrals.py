"""A mixed model's likelihood by brute force: the PyMC graph's density, summed over a grid of its effects."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph.replace import graph_replace, vectorize_graph
from scipy import optimize, special

import bayeskit as bk
from bayeskit.bayes.variables import variables
from bayeskit.declaration.simulation import parameter_values


def with_any_priors(model):
    lacking = [parameter for parameter in model._declaration.reported if parameter.prior is None]
    return model.with_priors({p.name: bk.Normal(0, 9) if p.range.is_real else bk.HalfNormal(9) for p in lacking})


class Joint:
    """The log densities of the effects and of the rows, for a batch of values of all the effects."""

    def __init__(self, model, values):
        graph = remove_value_transforms(with_any_priors(model).to_pymc())
        vectors = parameter_values(model._declaration, values)
        point = {each.name: each.join(vectors) for each in variables(model._declaration, joint=True)}
        effects = [each for each in graph.free_RVs if each.name not in point]
        self.lengths = [len(graph.coords[graph.named_vars_to_dims[each.name][0]]) for each in effects]
        held = {graph.rvs_to_values[graph[name]]: pt.as_tensor(value, dtype="float64") for name, value in point.items()}
        densities = graph_replace(graph.logp(effects + graph.observed_RVs, sum=False), held, strict=False)
        batch = pt.matrix()
        parts = (
            batch[:, end - length : end] for end, length in zip(np.cumsum(self.lengths), self.lengths, strict=True)
        )
        densities = list(map(pm.pytensorf.rewrite_pregrad, densities))
        outputs = vectorize_graph(
            densities, {graph.rvs_to_values[each]: part for each, part in zip(effects, parts, strict=True)}
        )
        self.densities = pytensor.function([batch], outputs, mode="FAST_COMPILE")

    def __call__(self, points):
        return sum(part.sum(axis=-1) for part in self.densities(np.atleast_2d(points)))

    def laplace(self):
        """The mode, a root of the inverse curvature there, and the log density."""
        size = sum(self.lengths)
        mode, root = np.zeros(size), np.eye(size)
        for _ in range(3):

            def loss(w, mode=mode, root=root):
                values = -self(mode + (w + 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])) @ root.T)
                return values[0], (values[1 : size + 1] - values[size + 1 :]) / 2e-5

            found = optimize.minimize(loss, np.zeros(size), jac=True, options={"gtol": 1e-8}).x
            curvature = (
                np.array([loss(found + 2e-3 * axis)[1] - loss(found - 2e-3 * axis)[1] for axis in np.eye(size)]) / 4e-3
            )
            mode, root = mode + root @ found, root @ np.linalg.cholesky(np.linalg.inv((curvature + curvature.T) / 2))
        return mode, root, self(mode)[0]


def by_laplace(model, values):
    mode, root, top = Joint(model, values).laplace()
    return top + np.linalg.slogdet(root)[1] + len(mode) * np.log(2 * np.pi) / 2


def on_a_grid(model, values, nodes):
    """Over all the effects at once, so for only a few."""
    joint = Joint(model, values)
    mode, root, _ = joint.laplace()
    axis, weights = special.roots_hermitenorm(nodes)
    grid = np.indices([nodes] * len(mode)).reshape(len(mode), -1).T
    logs = joint(mode + axis[grid] @ root.T) + np.sum((np.log(weights) + axis**2 / 2)[grid], axis=1)
    return special.logsumexp(logs) + np.linalg.slogdet(root)[1]


def by_groups(model, values, nodes=61):
    """For one grouping factor: each group's own integral, by the trapezoid rule on a grid that widens to ±27 SDs."""
    joint, codes = Joint(model, values), model._declaration.effects[0].groups.codes
    (mode, root, _), width = joint.laplace(), len(joint.lengths)
    spreads = np.linalg.norm(root, axis=1).reshape(width, -1)
    axis, step = np.linspace(-2.9, 2.9, nodes, retstep=True)
    axis = axis[np.indices([nodes] * width).reshape(width, -1).T]
    grid, widths = 3 * np.sinh(axis), np.log(3 * np.cosh(axis)).sum(axis=1, keepdims=True)
    densities = joint.densities(mode + (grid[:, :, None] * spreads).reshape(len(grid), -1))
    logs = sum(densities[:width]) + sum(densities[width:]) @ (codes[:, None] == np.arange(spreads.shape[1]))
    return special.logsumexp(logs + widths, axis=0).sum() + np.log(step * spreads).sum()
