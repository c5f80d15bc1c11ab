"""A PyMC model with the posterior of `to_pymc()`, arranged with what the likelihood path knows.

Its rows are reduced by sufficiency, its plain parameters are one vector, and its data are inputs. So every logistic
regression, for one, is the same small graph.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeskit.bayes.arrangement import Arrangement
from bayeskit.bayes.densities import constrained
from bayeskit.bayes.effects_graph import add_conditioned, add_marginal
from bayeskit.bayes.graph import Graph, reach_of
from bayeskit.bayes.inputs import Tensor, by_row, data
from bayeskit.bayes.kernel_graph import pooled_sum, row_sum
from bayeskit.bayes.variables import Variable, variables
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import prior_of
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.mixed.structure import has_effects
from bayeskit.likelihood.nodes import take_rows
from bayeskit.likelihood.prior_trees import prior_tree
from bayeskit.likelihood.sufficiency import rotated_in_place, without_repeats
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array

PLAIN = "plain parameters"


class SamplingGraph(Graph):
    """`plain` lays out the vector of plain parameters. The `others` are PyMC variables, as in `to_pymc()`.

    `pinned` is that vector with the `held` elements at their values and no prior, and NaN for those that are free.
    """

    def __init__(
        self, declaration: Declaration, model: pm.Model, arrangement: Arrangement, held: Mapping[str, Array]
    ) -> None:
        self.others = [each for each in variables(declaration, joint=True) if not _is_plain(each)]
        taken = {member.name for variable in self.others for member in variable.members}
        whole = {name for name, values in held.items() if not np.isnan(values).any()}
        self.plain = Layout(
            each if each.name in whole else replace(each, range=reach_of(declaration, each))
            for each in declaration.reported
            if each.name not in taken
        )
        self.pinned = np.full(self.plain.size, np.nan)
        for name, values in held.items():
            free = self.plain.parameters[name].range.unconstrain(values)
            if (np.isnan(free) != np.isnan(values)).any():
                raise NotApplicableError(f"The null value of an element of {name!r} must lie within its prior's range.")
            # An end of the range is at infinity, and this far out every kernel has reached its limit.
            self.pinned[self.plain.block(name)] = np.nan_to_num(free, nan=np.nan, posinf=200.0, neginf=-200.0)
        super().__init__(declaration, model)
        if arrangement.marginal is not None:
            add_marginal(arrangement.marginal, self._as_declared())
            return
        if arrangement.evidence:
            self.parameters |= add_conditioned(arrangement.evidence, self._as_declared(), self.tensor)
        else:
            self.add_effects(frozenset())
        self.add_observations()

    def constant(self, values: Array) -> Tensor:
        return by_row(values.astype(float)) if values.ndim else super().constant(values)

    def add_priors(self) -> None:
        is_free = np.isnan(self.pinned)
        vector = pm.Flat(PLAIN, shape=(data(int(is_free.sum())),))
        vector = vector if is_free.all() else data(self.pinned)[data(np.flatnonzero(is_free))].set(vector)
        for name, parameter in self.plain.parameters.items():
            positions = np.array(self.plain.positions[name])
            own = vector[by_row(positions) if parameter.is_vector else data(positions[0])]
            self.parameters[name] = constrained(parameter.range, own)
        self.add_variables(self.others)
        others = [member for each in self.others for member in each.members if not member.range.whole]
        self._layout = Layout([*self.plain.parameters.values(), *others])
        self._free = pt.concatenate([vector, *map(self._unconstrained, others)])
        with np.errstate(all="ignore"):
            rows = {name: np.flatnonzero(is_free[self.plain.block(name)]) for name in self.plain.parameters}
            trees = [
                (take_rows(rows[name])(prior_tree(each, self._layout, by_level=True)), len(rows[name]))
                for name, each in self.plain.parameters.items()
                if len(rows[name])
            ]
            pm.Potential("priors", pooled_sum(trees, self._free, self._layout.size))

    def _unconstrained(self, parameter: Parameter) -> Tensor:
        within, values = parameter.range, pt.atleast_1d(self.parameters[parameter.name])
        if within.is_real:
            return values
        above = pt.log(values - within.lower) if within.lower > -np.inf else 0.0
        return above - (pt.log(within.upper - values) if within.upper < np.inf else 0.0)

    def _as_declared(self) -> Tensor:
        """The vector of the declaration's own layout, which no prior has narrowed."""
        parts, positions, end = [self._free], list[int](), self._layout.size
        for name, parameter in self.declaration.parameters.items():
            own = self._layout.parameters[name].range
            if (own.lower, own.upper) == (parameter.range.lower, parameter.range.upper):
                positions += self._layout.positions[name]
            else:
                parts.append(self._unconstrained(parameter))
                positions += range(end, end := end + parameter.length)
        return pt.concatenate(parts)[data(np.array(positions))]

    def add_observations(self) -> None:
        if self.declaration.integers or self.declaration.is_by_stratum:
            return super().add_observations()
        try:
            with np.errstate(all="ignore"):
                # The other terms keep a vector in order or on its simplex, which its transform does here.
                terms = [term for term in lower_terms(self.declaration, self._layout)[0] if term.rows is not None]
                sums = [self._reduced_sum(term) for term in map(Term.informative, terms) if len(term.y)]
        except ModelError:
            # The likelihood path has limits on a model's size and form that PyMC has not.
            return super().add_observations()
        pm.Potential("outcomes", sum(sums, pt.zeros(())))
        return None

    def _reduced_sum(self, term: Term) -> Tensor:
        effects = self.declaration.effects if has_effects(term) else ()
        term = without_repeats(term, [effect.groups.codes[term.rows] for effect in effects])
        term, deviations = term if effects else rotated_in_place(term), dict[str, Tensor]()
        for effect in effects:
            codes = by_row(effect.groups.codes[term.rows])
            deviations |= {name: self.parameters[name][codes] for name in effect.names}
        return row_sum(term.walled_density(), np.asarray(term.weights, dtype=float), self._free, deviations)


def _is_plain(variable: Variable) -> bool:
    first = variable.members[0]
    is_tied = first.structure or (first.matrix and len(variable.members) > 1)
    return not (is_tied or first.range.whole or any(prior_of(each).is_joint for each in variable.members))
