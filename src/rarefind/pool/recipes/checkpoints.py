"""Checkpoints of an incremental model, for rolling back without refitting from scratch."""

from collections.abc import Callable

CHECKPOINT_INTERVAL = 16
"""The number of labels between checkpoints."""

_MAX_CHECKPOINTS = 6


class ModelCheckpoints[Model]:
    """The lazily computed states of a model that is updated one step at a time.

    `advance(model, step)` returns the next state and must not mutate `model`.

    >>> totals = ModelCheckpoints(0, lambda total, step: total + step)
    >>> totals.get_state(5), totals.get_state(3)
    (10, 3)
    """

    def __init__(
        self, initial_state: Model, advance: Callable[[Model, int], Model], first_step: int = 0
    ):
        self.first_step = first_step
        self._advance = advance
        self._states = {first_step: initial_state}

    def get_state(self, step: int) -> Model:
        latest_step = max(saved_step for saved_step in self._states if saved_step <= step)
        model = self._states[latest_step]
        for current_step in range(latest_step, step):
            model = self._states[current_step + 1] = self._advance(model, current_step)
            if current_step % CHECKPOINT_INTERVAL and current_step != self.first_step:
                del self._states[current_step]
            if current_step - CHECKPOINT_INTERVAL * _MAX_CHECKPOINTS > self.first_step:
                self._states.pop(current_step - CHECKPOINT_INTERVAL * _MAX_CHECKPOINTS, None)
        return model

    def invalidate_from(self, step: int) -> None:
        """Discard every state that depends on `step` or a later one."""
        last_step = max(step, self.first_step)
        self._states = {
            saved_step: model
            for saved_step, model in self._states.items()
            if saved_step <= last_step
        }
