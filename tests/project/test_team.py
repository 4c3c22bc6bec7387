import ssl
import time

import httpx
import numpy as np
import polars as pl
import pytest

from rarefind import Project
from rarefind.bench.team import measure_assisted_recall
from rarefind.errors import RarefindError
from rarefind.project.team import leases
from rarefind.simulation.task import split_task
from rarefind.sources.spec import SourceSpec
from rarefind.web.host import serve_in_background
from rarefind.web.report import render_report
from rarefind.web.server import create_routers, get_template_name
from rarefind.web.tls import ensure_certificate


@pytest.fixture
def owner(parcels_csv):
    with Project.create(
        parcels_csv.with_suffix(".rarefind"), SourceSpec(parcels_csv, ignore=["kind"])
    ) as project:
        project.truth = pl.read_csv(parcels_csv)["kind"]
        yield project


@pytest.fixture
def annotators(owner):
    with Project.open(owner.path, author="ann") as ann, Project.open(owner.path, author="bo") as bo:
        yield ann, bo


def test_concurrent_annotators_get_distinct_questions_until_lease_expires(annotators, monkeypatch):
    ann, bo = annotators
    ann_question, bo_question = ann.ask(), bo.ask()
    assert ann_question.id != bo_question.id and (ann.ask().id, bo.ask().id) == (
        ann_question.id,
        bo_question.id,
    )
    bo.teach(bo_question.id, "letter")
    assert ann.ask().id == ann_question.id != bo.ask().id
    bo.undo()
    monkeypatch.setattr(leases, "LEASE_SECONDS", 0)
    assert bo.ask().id == ann_question.id


def test_undo_applies_only_to_actions_of_author(annotators):
    ann, bo = annotators
    ann.teach(1, "box"), bo.teach(2, "tube")
    ann.undo()
    assert ann.labels == {"2": "tube"}
    with pytest.raises(RarefindError, match="nothing to undo"):
        ann.undo()


def test_disagreement_persists_until_decision(owner, annotators, tmp_path):
    ann, bo = annotators
    ann.teach(1, "box")
    assert "kept for review" in bo.teach(1, "tube").text
    assert (owner.labels, owner.disagreements()) == (
        {"1": "box"},
        {"1": {"ann": "box", "bo": "tube"}},
    )
    owner.rename("box", "crate")
    bo.decide(1, "tube")
    assert (owner.labels, owner.disagreements()) == ({"1": "tube"}, {})
    bo.undo()
    assert owner.disagreements() == {"1": {"ann": "crate", "bo": "tube"}}
    owner.export(tmp_path / "all.csv")
    assert pl.read_csv(tmp_path / "all.csv")["rarefind_author"][1] == "ann"
    assert "Labelled by ann (1), bo (1)." in render_report(owner)
    bo.teach(1, "Crate")
    assert (owner.disagreements(), owner.agreement().agree) == ({}, 1)


def test_single_annotator_has_no_disagreements_or_author_column(owner, tmp_path):
    owner.teach(owner.ask().id, "letter"), owner.teach(1, "box"), owner.teach(1, "tube")
    owner.export(tmp_path / "all.csv")
    assert owner.labels["1"] == "tube" and not owner.disagreements()
    assert not {"rarefind_author", "rarefind_model_label"} & {
        *pl.read_csv(tmp_path / "all.csv").columns
    }


def test_overlap_repeats_items_and_reports_agreement(owner, annotators):
    owner.set_overlap(0.25)
    for annotator in annotators * 20:
        annotator.teach(id := annotator.ask().id, owner.truth[int(id)])
    report = owner.agreement()
    assert (report.labels, report.pairs, report.agree) == ({"ann": 20, "bo": 20}, 10, 1)
    owner.set_overlap(1)
    declined_id = annotators[0].ask().id
    annotators[0].skip(declined_id)
    assert declined_id in owner.labels and annotators[0].ask().id != declined_id


def test_guest_can_only_label_over_tls_across_restarts(owner):
    token, certificate = (
        owner.invite("cy"),
        ensure_certificate(owner.backend.cache_directory, "127.0.0.1"),
    )
    owner_action, ssl_context = (
        owner.teach(1, "box"),
        ssl.create_default_context(cafile=certificate),
    )
    assert token.encode() not in owner.path.read_bytes()
    for restart_count in range(2):
        server_options = "127.0.0.1", 0, False, owner.find_guest_by_token, certificate
        with serve_in_background(
            create_routers(owner), get_template_name(owner), *server_options
        ) as address:
            root = address.partition("?")[0].replace("127.0.0.1", "localhost")
            client = httpx.Client(
                base_url=root,
                params={"token": token},
                verify=ssl_context,
                trust_env=False,
                timeout=60,
            )

            def post_json(route, client=client, **body):
                return client.post(f"api/{route}", json=body | {"key": f"page-{time.time()}:1"})

            id = client.get("api/question").json()["item"]["id"]
            assert post_json("teach", id=id, label="letter").json()["action"]["author"] == "cy"
            rejected_responses = [
                client.get("api/export?format=csv&token=" + token),
                client.get("api/report"),
            ]
            rejected_responses += [
                post_json("undo", number=owner_action.number),
                post_json("junk", id="1"),
                post_json("clear", ids=["1"]),
            ]
            rejected_responses += [
                post_json("rename", old="box", new="x"),
                post_json("decide", id="1", label="x"),
            ]
            rejected_responses += [
                post_json("upload/data"),
                post_json("set-role", column="kind", role="category"),
            ]
            assert [response.status_code for response in rejected_responses] == [400] * 9
            assert post_json("undo").is_success and owner.labels == {"1": "box"}
            if restart_count:
                owner.uninvite("cy")
                assert client.get("api/status").status_code == 403


def test_model_labels_never_override_or_audit_and_are_withdrawn_together(owner, tmp_path):
    owner.teach(owner.truth.to_list().index("letter"), "top_up")
    owner.describe("top_up", "Money  added\nlater")
    requests = []
    answer_counts = owner.consult(lambda request: requests.append(request) or "Top-up.", 30)
    assert answer_counts == {"top_up": 30} and len(owner.labels) == 1
    assert (
        requests[0].classes == {"top_up": "Money added later"}
        and requests[0].nearest[0][1] == "top_up"
    )
    assert not any(
        "kind" in request.item or "kind" in request.nearest[0][0] for request in requests
    )
    owner.teach(requests[0].id, "anvil")
    owner.start_audit(390)
    assert owner.audit().answered == 0 and owner.labels[requests[0].id] == "anvil"
    owner.export(tmp_path / "all.csv")
    assert pl.read_csv(tmp_path / "all.csv").count().select("^rarefind.*label$").row(0) == (2, 30)
    owner.withdraw_guesses()
    assert not owner.guesses() and len(owner.labels) == 2
    owner.undo()
    assert len(owner.guesses()) == 30


def test_accurate_model_raises_accuracy_and_inaccurate_model_preserves_it():
    rng = np.random.default_rng(0)
    labels = np.repeat(range(30), np.geomspace(120, 20, 30).astype(int))
    values = rng.normal(size=(30, 24))[labels] + 0.8 * rng.normal(size=(len(labels), 24))
    task = split_task("", values.astype(np.float32), labels, rng, True)
    baseline, with_accurate_model, with_inaccurate_model = (
        measure_assisted_recall(task, 20, model_accuracy, 0) for model_accuracy in (None, 0.9, 0.3)
    )
    assert with_accurate_model > baseline + 20 and with_inaccurate_model > baseline - 8


def test_questions_include_classes_proposed_by_trusted_model(owner):
    owner.consult(lambda request: owner.truth[int(request.id)].upper(), 60)
    for id in list(owner.guesses())[:30]:
        if owner.truth[int(id)] == "letter":
            owner.annotation_store.record_answers("label", {id: "letter"})
    assert owner.agreement().trusted
    assert "the model proposes a new class, BOX" in [
        question.reason for question in owner.questions(5)
    ]
