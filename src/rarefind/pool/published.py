"""The methods of both papers, as combinations of the same parts.

Hospedales, Gong and Xiang (2013) name theirs classifier/criteria, with G for the generative model
(Gaussian mixtures) and S for the support vector machine.
"""

import re
from collections.abc import Sequence
from math import inf

from rarefind.models.mixture import MixtureClassifier
from rarefind.models.svm import SupportVectorClassifier
from rarefind.pool.criteria import dense_novelty, dense_uncertainty, novelty, random, uncertainty
from rarefind.pool.learner import Method
from rarefind.pool.recipes.dirichlet import SoftSelection, chance_of_error
from rarefind.pool.recipes.nndm import DensityStep
from rarefind.pool.recipes.recipe import Recipe
from rarefind.pool.rules import Adaptive, Bandit, InTurn, Switch

GENERATIVE_CLASSIFIERS = (MixtureClassifier(),)
SVM_CLASSIFIERS = (SupportVectorClassifier(),)
PAPER_CRITERIA = (novelty, uncertainty)


def make_sequential_recipe(after: int) -> Recipe:
    """S/GSseq: the likelihood criterion for `after` questions, and uncertainty from then on."""
    return Recipe(PAPER_CRITERIA, SVM_CLASSIFIERS, Switch(after=after))


def nndm(
    shares: Sequence[float] = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002), after: int = 25
) -> Recipe:
    """Return a recipe that runs NNDM, then switches to uncertainty sampling.

    Parameters
    ----------
    shares
        Each rare class's share of the pool. The default tries a range of sizes.
    after
        The number of queries after which to switch. It switches earlier once it has discovered a
        class for each of `shares`.

    Returns
    -------
    Recipe
        A method for `Finder`.
    """
    rule = Switch(after=after, classes=len(shares) + 1, beta=inf)
    return Recipe((DensityStep(tuple(shares)), uncertainty), SVM_CLASSIFIERS, rule)


PUBLISHED_METHODS: dict[str, Method] = {
    "adaptive": Recipe(PAPER_CRITERIA, GENERATIVE_CLASSIFIERS + SVM_CLASSIFIERS, Adaptive()),
    "adaptive-59": Recipe(
        PAPER_CRITERIA, GENERATIVE_CLASSIFIERS + SVM_CLASSIFIERS, Adaptive(), sample=59
    ),
    "adaptive-dwl": Recipe(
        (*PAPER_CRITERIA, dense_novelty), GENERATIVE_CLASSIFIERS + SVM_CLASSIFIERS, Adaptive()
    ),
    "adaptive-dwu": Recipe(
        (*PAPER_CRITERIA, dense_uncertainty), GENERATIVE_CLASSIFIERS + SVM_CLASSIFIERS, Adaptive()
    ),
    "dirichlet": Recipe((chance_of_error,), GENERATIVE_CLASSIFIERS, InTurn()),
    "dirichlet-soft": Recipe((chance_of_error,), GENERATIVE_CLASSIFIERS, SoftSelection()),
    "s-r": Recipe((random,), SVM_CLASSIFIERS, InTurn()),
    "g-g": Recipe((novelty,), GENERATIVE_CLASSIFIERS, InTurn()),
    "s-s": Recipe((uncertainty,), SVM_CLASSIFIERS, InTurn()),
    "s-gsmix": Recipe(PAPER_CRITERIA, SVM_CLASSIFIERS, InTurn()),
    "s-gsonline": Recipe(PAPER_CRITERIA, SVM_CLASSIFIERS, Bandit()),
    "s-gsadapt": Recipe(PAPER_CRITERIA, SVM_CLASSIFIERS, Adaptive()),
    "s-gsseq25": make_sequential_recipe(25),
    "nndm": nndm(),
}


def find_published_method(name: str) -> Method | None:
    """Return the method called `name`, if any. "s-gsseq" may be followed by any switch point."""
    if match := re.fullmatch(r"s-gsseq(\d{1,9})", name):
        return make_sequential_recipe(int(match[1]))
    return PUBLISHED_METHODS.get(name)
