"""Every name that the manual of commit 178d8c1 shows keeps its module, members and parameters."""

from dataclasses import fields, is_dataclass
from inspect import Parameter, signature
from pkgutil import resolve_name

import numpy as np
import polars as pl
import pytest

import rarefind
from rarefind import Finder, Recipe, StreamFinder

# Each key is relative to `rarefind`. A callable lists its leading positional parameters in order,
# and after `*` those that are passed by keyword.
SIGNATURES = {
    ":Finder": "data method seed embedding encoder",
    ":Finder.ask": "collect",
    ":Finder.ask_batch": "n collect",
    ":Finder.questions": "n collect",
    ":Finder.more_like": "label n",
    ":Finder.teach": "row label",
    ":Finder.skip": "row",
    ":Finder.junk": "row",
    ":Finder.forget": "row",
    ":Finder.restore": "labels skipped junk",
    ":Finder.nearest_labelled": "row n",
    ":Finder.predict": "new",
    ":Finder.predict_proba": "new",
    ":Finder.classify": "new",
    ":Finder.save": "path",
    ":Project.create": "path source * cluster scheduler",
    ":Project.open": "path * scheduler author",
    ":Project.ask": "collect",
    ":Project.questions": "n * collect",
    ":Project.teach": "id label",
    ":Recipe": "criteria classifiers * rule sample",
    ":StreamFinder": "* method rate seed embedding",
    ":StreamFinder.from_model": "model",
    ":StreamFinder.wants": "item",
    ":StreamFinder.wants_many": "items",
    ":StreamFinder.questions": "items",
    ":StreamFinder.watch": "items",
    ":StreamFinder.teach": "item label unusual",
    ":StreamFinder.mark": "label unusual",
    ":StreamFinder.predict": "items",
    ":StreamFinder.predict_proba": "items",
    ":StreamFinder.p_unusual": "items",
    ":StreamFinder.alarms": "items threshold",
    ":StreamFinder.novelty": "items",
    ":StreamFinder.resume": "snapshot",
    ":RareTopicModel": "* n_topics typical seed",
    ":RareTopicModel.fit": "X y",
    ".features.vectorizer:Vectorizer": "* roles",
    ".features.prepare:prepare": "source cache",
    ".sources.open:open_source": "spec cache",
    ".sources.spec:SourceSpec": """path * id labels ignore roles encoder embeddings as_embedding
        signal series window encoding separator decimal date_format header skip_rows sheet log
        query""",
    ".sources.openers:Format": "name suffixes open",
    ".pool.published:nndm": "shares",
    ".pool.rules:Adaptive": "* beta discovery retention exploration",
    ".pool.rules:Switch": "* after",
    ".models.mixture:MixtureClassifier": "* cap",
    ".models.svm:SupportVectorClassifier": "* C gamma",
    ".project.events.model:EventModel.fit": "source * ngrams",
    ".project.events.scan:scan": "model source",
}
MEMBERS = {
    "": "Finder Project load Recipe StreamFinder RareTopicModel RarefindError PoolExhausted",
    ":Finder": "labels classes_ doubts remainder to_estimator",
    ":Project": """__enter__ __exit__ labels teach_many skip junk revisit clear undo rename merge
        import_labels history marked doubts more_like search item map status classes discovery
        start_audit audit audits set_role append export predict save consult guesses scan
        scanning""",
    ":StreamFinder": "classes_ learn_one predict_one predict_proba_one to_river restore snapshot",
    ":RareTopicModel": "predict predict_proba log_evidence locate save load",
    ".features.vectorizer:Vectorizer": "fit transform",
    ".sources.fingerprints": "",
    ".sources.openers": "cache_key",
    ".sources.table": "cached_table",
    ".pool.criteria": "novelty uncertainty",
    ".pool.rules": "InTurn Bandit",
    ".pool.learner": "PoolLearner",
    ".pool.methods": "all_methods",
    ".pool.default.settings": "Settings",
    ".stream.learner": "Learner",
    ".project.store.settings": "",
    ".kinds": "KINDS",
    ".kinds.kind:Kind": """formats claims encode shown picture view details media exported remember
        watches feed episodes""",
}
RESULT_FIELDS = {
    "Question": "id criterion reason suggested confidence",
    "Card": "id standing label predicted confidence summary highlights has_picture",
    "Cell": "column value role rarity note typical histogram bars bar position",
    "Neighbour": "id label values",
    "Item": "id standing label predicted confidence summary cells neighbours",
    "Action": "number time kind text ids label count origin reason new_class undone author",
    "ClassSummary": "name labelled predicted examples estimated",
    "Discovery": "labels classes name id",
    "Point": "id x y predicted label",
    "ClassAudit": "name predicted checked precision count estimated",
    "AuditReport": "size answered running classes new_classes unfound_share left labels time",
    "Status": """project source kind method seed version items labelled skipped junk classes_found
        classes unmatched can_undo chance_of_new_class advice audit""",
    "Matches": "cards total",
    "Written": "path rows note",
}
CRITERION_INPUTS = """points unlabelled labelled_points labels counts posterior log_posterior
log_likelihoods log_density"""


def find_missing_attributes(value, names):
    return [name for name in names.split() if not hasattr(value, name)]


@pytest.fixture
def values():
    """Return 200 rows of two columns. The last 10 form a separate cluster."""
    return np.random.default_rng(0).normal(np.repeat([0, 9], [190, 10])[:, None], size=(200, 2))


@pytest.mark.parametrize("name", MEMBERS)
def test_documented_object_has_its_members(name):
    assert find_missing_attributes(resolve_name(f"rarefind{name}"), MEMBERS[name]) == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_documented_callable_has_its_parameters(name):
    positional, _, keywords = (part.split() for part in SIGNATURES[name].partition("*"))
    parameters = signature(resolve_name(f"rarefind{name}")).parameters
    actual = [
        key
        for key, parameter in parameters.items()
        if parameter.kind is Parameter.POSITIONAL_OR_KEYWORD and key != "self"
    ]
    assert actual[: len(positional)] == positional
    assert set(keywords) <= set(parameters)


@pytest.mark.parametrize("name", RESULT_FIELDS)
def test_project_result_has_its_fields(name):
    result_type = resolve_name(f"rarefind.project.results:{name}")
    assert set(RESULT_FIELDS[name].split()) <= {field.name for field in fields(result_type)}


def test_default_settings_are_a_dataclass():
    assert is_dataclass(resolve_name("rarefind.pool.default.settings:Settings"))


def test_errors_are_value_errors():
    assert issubclass(rarefind.RarefindError, ValueError)
    assert issubclass(rarefind.PoolExhausted, ValueError)


def test_finder_and_classifier_results_have_documented_attributes(values, tmp_path):
    finder = Finder(values)
    finder.teach(0, "normal")
    assert find_missing_attributes(finder.questions(1)[0], "criterion reason") == []
    row, reason = finder.remainder().unasked[0]
    assert row >= 190 and isinstance(reason, str)
    finder.save(tmp_path / "classifier.model")
    classifier = rarefind.load(tmp_path / "classifier.model")
    assert find_missing_attributes(classifier, "predict predict_proba classes_ contents") == []
    for result in finder.classify(values), classifier.classify(values):
        labels, confidence, unfamiliar = result
        assert result.labels is labels
        assert result.confidence is confidence
        assert result.unfamiliar is unfamiliar


def test_criterion_input_has_documented_attributes(values):
    missing_by_call = []

    def score_items(survey):
        missing_by_call.append(find_missing_attributes(survey, CRITERION_INPUTS))
        return survey.points[:, 0]

    finder = Finder(values, method=Recipe([score_items]))
    finder.restore({0: "normal", 199: "rare"})
    finder.ask()
    assert missing_by_call and not any(missing_by_call)


def test_stream_alarms_have_documented_attributes(values):
    finder = StreamFinder()
    finder.wants_many(values[:190])
    finder.restore([(values[0], "normal"), (values[199], "rare")], {"rare": True})
    assert finder.alarms(values[190:])[0].label == "rare"
    _, alarms = finder.watch(values[190:])
    assert find_missing_attributes(alarms[0], "label fields new") == []


def test_prepared_source_and_vectorizer_have_documented_attributes(values, tmp_path):
    from rarefind.features.prepare import prepare
    from rarefind.features.vectorizer import Vectorizer
    from rarefind.sources.open import open_source
    from rarefind.sources.spec import SourceSpec

    (frame := pl.DataFrame(values, ["x", "y"])).write_csv(tmp_path / "values.csv")
    source = open_source(SourceSpec(tmp_path / "values.csv"), tmp_path / "cache")
    assert find_missing_attributes(source, "take column") == []
    assert len(prepare(source, tmp_path / "cache").vectors) == len(frame)
    assert Vectorizer().fit(frame).roles_ == {"x": "number", "y": "number"}
