"""Loading a saved classifier, which also accepts file paths as input."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import IO, Any

from rarefind.errors import RarefindError
from rarefind.features.vectors import Vectors
from rarefind.migrations.classifier import migrate_classifier
from rarefind.pool.classifier import FORMAT, Classifier
from rarefind.pool.schemas import ClassifierState, iterate_schemas
from rarefind.sources.spec import SourceSpec, to_source_spec
from rarefind.storage import archive
from rarefind.storage.objects import Schema, check_format, deserialize, report_damage


class FileClassifier(Classifier):
    """A classifier that also takes the path of a file or a directory, or a `SourceSpec`."""

    def vectorize_rows(self, X: Any) -> Vectors:
        if not isinstance(X, str | PathLike | SourceSpec):
            return super().vectorize_rows(X)
        from rarefind.project.prediction import open_for_classifier

        return Vectors.concat(
            [*self.vectorizer_.vectorize_source(open_for_classifier(self, to_source_spec(X)))]
        )


def load(path: str | PathLike[str]) -> FileClassifier:
    """Load a saved classifier. It needs no source or project, and runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A file that `Finder.save`, `Project.save` or `rarefind save` wrote.

    Returns
    -------
    Classifier
        The fitted classifier, with its preprocessing.
    """
    return read_classifier(Path(path), str(path))


def read_classifier(file: Path | IO[bytes], name: str) -> FileClassifier:
    """Load a classifier from a path or a binary `file`. Error messages call it `name`."""
    parts = archive.read(file, name)
    if "classifier" not in parts:
        raise RarefindError(f"{name} is a model of events. Use it with: rarefind events scan")
    with report_damage(name):
        check_format(part := migrate_classifier(parts), FORMAT, name)
        state = deserialize(part, iterate_classifier_schemas(), ClassifierState)
        state.estimator.validate_shapes(state.vectorizer.blocks_[-1].stop, len(state.class_names))
        model = FileClassifier("auto", state.seed, state.vectorizer.embedding)
        model.set_fitted_parts(state.vectorizer, state.estimator, state.class_names)
    model.metadata_ = state.metadata
    return model


def iterate_classifier_schemas() -> Iterator[Schema]:
    """Yield every schema that a saved classifier may name. Kinds are imported only if needed."""
    yield from iterate_schemas()

    from rarefind.kinds import list_kinds

    for kind in list_kinds():
        yield from kind.iterate_schemas()
