"""The protocol of column encoders."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Protocol

from rarefind.features.vectors import Block, BlockKind
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats


class BlockSpec(NamedTuple):
    """A `Block` with a `width` instead of column offsets."""

    name: str
    kind: BlockKind
    width: int
    feature_names: tuple[str, ...] = ()
    is_log_template: bool = False


def build_blocks(specs: Sequence[BlockSpec]) -> tuple[Block, ...]:
    """Return consecutive blocks for `specs`, starting at column 0."""
    stops = accumulate(spec.width for spec in specs)
    return tuple(
        Block(
            spec.name, spec.kind, stop - spec.width, stop, spec.feature_names, spec.is_log_template
        )
        for spec, stop in zip(specs, stops, strict=True)
    )


def make_missing_indicator(name: str) -> BlockSpec:
    return BlockSpec(name, "category", 1, (f"{name} is missing",))


class ColumnEncoder(Protocol):
    @property
    def block_specs(self) -> list[BlockSpec]: ...

    def encode(self, batch: ColumnValues) -> Floats: ...
