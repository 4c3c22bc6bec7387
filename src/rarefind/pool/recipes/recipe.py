"""A pool method composed of criteria, a rule that selects among them, and classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from rarefind.errors import RarefindError
from rarefind.features.vectors import Vectors
from rarefind.models.incremental import IncrementalClassifier
from rarefind.models.mixture import MixtureClassifier
from rarefind.models.neighbours import compute_squared_distances
from rarefind.models.svm import SupportVectorClassifier
from rarefind.pool.criteria import Criterion
from rarefind.pool.learner import EMPTY_HISTORY, Choice, History
from rarefind.pool.recipes.adapter import ClassifierAdapter
from rarefind.pool.recipes.checkpoints import CHECKPOINT_INTERVAL, ModelCheckpoints
from rarefind.pool.recipes.query_context import QueryContext, ScoredRows
from rarefind.pool.recipes.space import DEFAULT_MAX_COMPONENTS, RecipeSpace
from rarefind.pool.rules import Adaptive, LabelOutcome, Rule
from rarefind.utils.arrays import Floats, Ints, Mask, sample_rows
from rarefind.utils.progress import track_progress

_MAX_KERNEL_VALUES = 2**25  # n_rows * n_labels: 128 MB each of kernels and densities.


@dataclass(frozen=True)
class Recipe:
    """A method for `Finder`. The defaults are those of Hospedales, Gong and Xiang's Algorithm 1.

    Parameters
    ----------
    criteria
        Functions from a `QueryContext` to one utility per item.
    classifiers
        scikit-learn classifiers. The one with the highest classification entropy is used.
    rule
        Selects a criterion and an item for each query.
    sample
        Score only this many random rows per query (the paper's 59 trick).
    widest
        Data with more columns is reduced to this many principal components.

    Examples
    --------
    >>> from rarefind import Finder
    >>> from rarefind.pool.criteria import novelty
    >>> finder = Finder(np.array([[0.0], [0.1], [0.2], [9.0]]), method=Recipe([novelty]))
    >>> finder.teach(0, "usual")
    >>> finder.ask()
    3
    """

    criteria: Sequence[Criterion]
    classifiers: Sequence[Any] = (MixtureClassifier(), SupportVectorClassifier())
    rule: Rule = field(default_factory=Adaptive)
    sample: int | None = None
    widest: int = DEFAULT_MAX_COMPONENTS

    def __post_init__(self) -> None:
        for name, parts in [("criteria", self.criteria), ("classifiers", self.classifiers)]:
            if not isinstance(parts, list | tuple) or not parts:
                raise RarefindError(f"A recipe's {name} must be a list of one or more.")
        if self.widest < 1 or (self.sample is not None and self.sample < 1):
            raise RarefindError("A recipe's sample and widest must be at least 1.")

    def __call__(self, pool: Vectors, seed: int) -> RecipeLearner:
        return RecipeLearner(self, pool, seed)


class RecipeLearner:
    """The `PoolLearner` of a recipe. In its methods, `step` is a number of labels."""

    def __init__(self, recipe: Recipe, pool: Vectors, seed: int) -> None:
        self.recipe = recipe
        self.space = RecipeSpace(pool, seed, recipe.widest)
        self._history = EMPTY_HISTORY
        self._points = np.zeros((0, self.space.n_columns), dtype=np.float32)
        mixtures = [c for c in recipe.classifiers if isinstance(c, MixtureClassifier)]
        self._mixture_classifier = mixtures[0] if mixtures else MixtureClassifier()
        self._checkpoints: dict[int, ModelCheckpoints[Any]] = {}
        self._outcomes: dict[int, LabelOutcome | None] = {}
        self._weights: ModelCheckpoints[Floats] | None = None
        self._scored_rows_cache: tuple[int | None, ScoredRows] | None = None
        self._latest_context: QueryContext | None = None

    def choose(self, history: History, askable: Mask, n: int, rng: Generator) -> list[Choice]:
        choices: list[Choice] = []
        if len(history):
            weights, context = self.compute_weights(history), self.get_context(history)
            choices = self._select_batch(
                context, weights, askable[context.scored_rows.rows], n, rng
            )
        if len(choices) < n:
            remaining_rows = np.setdiff1d(
                np.flatnonzero(askable), [choice.row for choice in choices], True
            )
            rows = rng.choice(
                remaining_rows, min(n - len(choices), len(remaining_rows)), replace=False
            )
            choices += [Choice(int(row), "random") for row in rows]
        return choices

    def classifier(self, history: History) -> Any:
        selected = self.recipe.classifiers[self.get_context(history).selected_index]
        return make_pipeline(self.space.transformer, self.fit_classifier(selected, history))

    def fit_classifier(self, classifier: Any, history: History) -> Any:
        """Return one of the recipe's classifiers, fitted in the coordinates of `space`."""
        self._sync_history(history)
        return self._get_model(classifier, len(history))

    def get_context(self, history: History) -> QueryContext:
        self._sync_history(history)
        return self._get_context_at(len(history), self._get_scored_rows(len(history)))

    def compute_weights(self, history: History) -> Floats:
        """Return the rule's probability of selecting each criterion, shape (n_criteria,)."""
        self._sync_history(history)
        n_criteria, memory_length = len(self.recipe.criteria), self.recipe.rule.memory_length
        uniform_weights = np.full(n_criteria, 1 / n_criteria)
        if memory_length == 0 or n_criteria == 1:
            return uniform_weights
        first_step = (
            0
            if memory_length is None
            else max(len(history) - memory_length, 0) // CHECKPOINT_INTERVAL * CHECKPOINT_INTERVAL
        )
        if self._weights is None or self._weights.first_step != first_step:
            self._weights = ModelCheckpoints(uniform_weights, self._update_weights, first_step)
        return self._weights.get_state(len(history))

    def _select_batch(
        self, context: QueryContext, weights: Floats, is_available: Mask, n: int, rng: Generator
    ) -> list[Choice]:
        """Select up to `n` diverse rows among the scored rows marked in `is_available`.

        Each selection excludes the rows within half its distance to the nearest label or earlier
        selection, until only excluded rows remain.
        """
        choices: list[Choice] = []
        is_distant, reference_points = is_available.copy(), context.labelled_points
        query_indices = range(min(n, int(is_available.sum())))
        for _ in track_progress(query_indices, "Choosing questions") if n > 100 else query_indices:
            candidates = np.flatnonzero(is_distant if is_distant.any() else is_available)
            utilities = partial(self._compute_utility, context, candidates)
            criterion_index, candidate = self.recipe.rule.select_query(
                context, weights, utilities, rng
            )
            index = candidates[candidate]
            is_tied = len(candidates) > 1 and np.ptp(utilities(criterion_index)) == 0
            name = (
                "random"
                if is_tied
                else _format_criterion_name(self.recipe.criteria[criterion_index])
            )
            choices.append(Choice(int(context.scored_rows.rows[index]), name))
            if len(choices) == n:
                break
            point = context.points[index]
            squared_radius = (
                compute_squared_distances(point, np.ascontiguousarray(reference_points.T)).min() / 4
            )
            is_distant &= (
                compute_squared_distances(point, context.scored_rows.columns) > squared_radius
            )
            is_available[index], reference_points = False, np.vstack([reference_points, point])
        return choices

    def _compute_utility(
        self, context: QueryContext, candidates: Ints | Mask, criterion_index: int
    ) -> Floats:
        criterion = self.recipe.criteria[criterion_index]
        utility = np.asarray(context.compute_utility(criterion))
        if utility.shape != (len(context.points),) or not np.isfinite(utility).all():
            raise RarefindError(
                f'The criterion "{_format_criterion_name(criterion)}" must return one '
                f"finite number for each of "
                f"the {len(context.points):,} points."
            )
        return np.asarray(utility[candidates], dtype=np.float64)

    def _update_weights(self, weights: Floats, step: int) -> Floats:
        if step not in self._outcomes:
            self._outcomes[step] = self._compute_outcome(step)
        outcome = self._outcomes[step]
        return weights if outcome is None else self.recipe.rule.update_weights(weights, outcome)

    def _compute_outcome(self, step: int) -> LabelOutcome | None:
        """Return the outcome of label number `step`, or None if its row was not being scored."""
        if step == 0:
            return None
        scored_rows = self._get_scored_rows(step)
        before = self._get_context_at(step, scored_rows)
        is_labelled_row = scored_rows.rows[before.unlabelled] == self._history.rows[step]
        if not is_labelled_row.any():
            return None
        criterion_indices = range(len(self.recipe.criteria))
        utilities = [self._compute_utility(before, before.unlabelled, k) for k in criterion_indices]
        log_query_proba = self.recipe.rule.compute_log_query_proba(utilities)
        entropy = before.entropies[before.selected_index]
        after = self._get_context_at(step + 1, scored_rows)
        return LabelOutcome(
            log_query_proba=log_query_proba[:, is_labelled_row.argmax()].copy(),
            n_candidates=int(np.isfinite(log_query_proba).any(axis=0).sum()),
            is_new_class=len(after.counts) > len(before.counts),
            entropy_before=entropy,
            entropy_after=after.entropies[after.selected_index],
        )

    def _sync_history(self, history: History) -> None:
        """Switch to `history`, keeping the caches for its common prefix with the previous one."""
        previous, n = self._history, min(len(self._history), len(history))
        differs = (previous.rows[:n] != history.rows[:n]) | (
            previous.classes[:n] != history.classes[:n]
        )
        prefix_length = int(differs.argmax()) if differs.any() else n
        if not np.array_equal(previous.junk, history.junk):  # Every outcome excludes junk rows.
            self._outcomes, self._weights, self._latest_context = {}, None, None
        if prefix_length < len(previous):
            self._outcomes = {
                step: outcome for step, outcome in self._outcomes.items() if step < prefix_length
            }
            self._latest_context = None
            for checkpoints in filter(None, [*self._checkpoints.values(), self._weights]):
                checkpoints.invalidate_from(prefix_length)
        if prefix_length < len(history):
            # Transform rows singly, so that rounding does not depend on the batch size.
            new_points = [
                self.space.transform_rows(row[None]) for row in history.rows[prefix_length:]
            ]
            self._points = np.vstack([self._points[:prefix_length], *new_points])
        self._history = History(history.rows.copy(), history.classes.copy(), history.junk.copy())

    def _get_model(self, classifier: Any, step: int) -> Any:
        if not isinstance(classifier, IncrementalClassifier):
            adapter = ClassifierAdapter(classifier, self.space.seed)
            return adapter.fit(self._points[:step], self._history.classes[:step])
        if id(classifier) not in self._checkpoints:
            unfitted = clone(classifier)
            if isinstance(unfitted, MixtureClassifier):
                unfitted.variance = self.space.variance
            self._checkpoints[id(classifier)] = ModelCheckpoints(
                unfitted.create_empty(self.space.n_columns), self._add_label
            )
        return self._checkpoints[id(classifier)].get_state(step)

    def _add_label(self, model: IncrementalClassifier, step: int) -> IncrementalClassifier:
        return model.with_example(self._points[step], int(self._history.classes[step]))

    def _get_context_at(self, step: int, scored_rows: ScoredRows) -> QueryContext:
        latest = self._latest_context
        if latest is None or latest.scored_rows is not scored_rows or len(latest.labels) != step:
            history = self._history
            models: list[Callable[[], Any]] = [
                partial(self._get_model, classifier, step)
                for classifier in (*self.recipe.classifiers, self._mixture_classifier)
            ]
            unlabelled = scored_rows.mask_excluding(
                np.concatenate([history.rows[:step], history.junk])
            )
            labelled = self._points[:step], history.classes[:step]
            latest = self._latest_context = QueryContext(
                scored_rows, *labelled, unlabelled, models[:-1], models[-1]
            )
        return latest

    def _get_scored_rows(self, step: int) -> ScoredRows:
        """Return the whole pool if its kernels fit in memory, or else a periodic random sample."""
        n_rows = len(self.space.pool)
        sample_step = (
            step if self.recipe.sample else step // CHECKPOINT_INTERVAL * CHECKPOINT_INTERVAL
        )
        size = self.recipe.sample or _MAX_KERNEL_VALUES // max(
            sample_step + CHECKPOINT_INTERVAL, 256
        )
        key = sample_step if size < n_rows else None
        if self._scored_rows_cache is None or self._scored_rows_cache[0] != key:
            rows = sample_rows(n_rows, size, np.random.default_rng([self.space.seed, sample_step]))
            self._scored_rows_cache = key, ScoredRows(self.space, rows)
        return self._scored_rows_cache[1]


def _format_criterion_name(criterion: Criterion) -> str:
    return str(getattr(criterion, "__name__", type(criterion).__name__)).replace("_", " ")
