"""The default models and the loader of other hub models, run without mocks."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

import rarefind
from rarefind import Finder, Project
from rarefind.bench.synthetic import make_panel_image
from rarefind.errors import RarefindError
from rarefind.features.encoder_selection import select_encoders
from rarefind.features.encoders.projection import normalise_rows
from rarefind.features.networks import external, hub
from rarefind.features.networks.sentences import load_sentence_model
from rarefind.features.networks.vision import load_vision_model
from rarefind.features.vectorizer import Vectorizer
from rarefind.project.local import background_encoding
from rarefind.sources.media.images import LazyImage
from rarefind.sources.spec import SourceSpec

MINILM = hub.MODEL_RELEASES["minilm"].repository
TEXTS = ["my card was stolen", "a thief took my wallet", "what is the exchange rate for euros"]
TEMPLE, FLOWER = (image[::4, ::5] for image in load_sample_images().images)


def make_tickets(n, seed=0):
    rng = np.random.default_rng(seed)
    words = (
        ["my", "our", "the new", "the old", "her", "his", "their", "that"],
        ["printer", "laptop", "phone", "router", "screen", "camera", "scanner", "server"],
        ["is slow", "will not start", "keeps freezing", "makes a noise", "shut down"],
        ["since Monday", "after the update", "at the office", "every morning", "at home"],
    )
    return [" ".join(map(rng.choice, words)) for _ in range(n)]


@pytest.fixture
def tickets_spec(tmp_path):
    texts = [*make_tickets(300), "please refund my last invoice"]
    pl.DataFrame({"text": texts}).write_csv(tmp_path / "desk.csv")
    return SourceSpec(str(tmp_path / "desk.csv"), roles={"text": "text"})


@pytest.mark.parametrize("name", ["minilm", "multilingual"])
def test_sentence_model_matches_sentence_transformers(name):
    expected = external.embed_texts(hub.MODEL_RELEASES[name].repository, TEXTS)
    assert np.sum(load_sentence_model(name).embed_texts(TEXTS) * expected, axis=1).min() > 0.985


def test_vision_model_matches_transformers():
    expected = external.embed_images("facebook/dinov2-small", [Image.fromarray(TEMPLE)], 182)
    assert (
        load_vision_model("dinov2").embed_image(Image.fromarray(TEMPLE), 13)[0] @ expected[0, :384]
        > 0.98
    )


def test_text_embedding_is_independent_of_batch():
    texts, model = make_tickets(60), load_sentence_model("minilm")
    np.testing.assert_array_equal(model.embed_texts(texts)[7], model.embed_texts(texts[7:8])[0])


def test_long_text_embedding_depends_on_last_passage():
    start, model = " ".join(make_tickets(80)), load_sentence_model("minilm")
    ending = " The volcano erupted and lava covered the village." * 12
    without_ending, with_ending, ending_only = model.embed_texts([start, start + ending, ending])
    assert with_ending @ ending_only > without_ending @ ending_only + 0.1


def test_finder_learns_class_defined_by_one_code():
    codes = np.random.default_rng(0).choice(["E4012", "E4021", "E1240"], 900, p=[0.04, 0.48, 0.48])
    texts = [f"{text}, error {code}" for text, code in zip(make_tickets(900), codes, strict=True)]
    is_rare, finder = codes == "E4012", Finder(pl.DataFrame({"text": texts[:600]}))
    for row in [*np.flatnonzero(is_rare)[:4], *np.flatnonzero(~is_rare)[:30]]:
        finder.teach(row, bool(is_rare[row]))
    predicted = finder.predict(pl.DataFrame({"text": texts[600:]})).astype(bool)
    assert predicted[is_rare[600:]].mean() > 0.8 and predicted[~is_rare[600:]].mean() < 0.03


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (make_tickets(50), "minilm"),
        (["ERR_CONN_42 on host db-07.eu at 10.0.0.1", "SKU 99-X out of stock"], "minilm"),
        (
            [*make_tickets(20), *["Mein Drucker funktioniert seit gestern nicht"] * 3],
            "multilingual",
        ),
        (["我的银行卡被偷了", "汇率是多少"], "multilingual"),
        (["no puedo entrar en mi cuenta desde ayer"], "multilingual"),
    ],
)
def test_select_encoders_chooses_text_model_by_language(texts, expected):
    assert select_encoders(None, {"text": "text"}, lambda *_: texts) == expected


def test_select_encoders_chooses_image_model_by_content():
    digits = (15 * load_digits().images[:20]).astype(np.uint8)
    for images, expected in (
        (digits, "gradients"),
        ([TEMPLE], "dinov2"),
        ([FLOWER[::4, ::4]], "dinov2"),
    ):
        pictures = [LazyImage("", image) for image in images]
        assert (
            select_encoders(None, {"image": "image"}, lambda *_, sample=pictures: sample)
            == expected
        )


def test_project_created_without_model_keeps_offline_encoder(tickets_spec, tmp_path, monkeypatch):
    monkeypatch.setenv(hub.MODEL_DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.warns(UserWarning, match="weaker encoder tfidf") as warnings:
        project = Project.create(tmp_path / "a.rarefind", tickets_spec)
        first_question = project.ask()
    project.close()
    monkeypatch.delenv(hub.MODEL_DIRECTORY_VARIABLE)
    with Project.open(tmp_path / "a.rarefind") as project:
        assert (len(warnings), project.source.spec.encoder, project.ask()) == (
            1,
            "tfidf",
            first_question,
        )


def test_model_directory_variable_overrides_hub(tickets_spec, tmp_path, monkeypatch):
    cached_directory = hub.get_model_directory("minilm")
    with Project.create(tmp_path / "a.rarefind", tickets_spec) as project:
        assert project.source.spec.encoder == "minilm"
    monkeypatch.setenv(hub.MODEL_DIRECTORY_VARIABLE, str(tmp_path))
    with pytest.raises(RarefindError, match="there is no file at"):
        hub.get_model_directory("minilm")
    (tmp_path / "all-MiniLM-L6-v2").symlink_to(cached_directory)
    assert hub.get_model_directory("minilm") == tmp_path / "all-MiniLM-L6-v2"


def test_offline_init_warns_once_and_needs_no_pytorch(tickets_spec, tmp_path):
    def run_init(name, **environment):
        script = "import sys; sys.modules['torch'] = None; import rarefind.__main__ as m; m.main()"
        command = [sys.executable, "-c", script, "init", tickets_spec.path, "-p", tmp_path / name]
        command += ["--role", "text=text"]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)

    offline = run_init("a.rarefind", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "empty"))
    assert offline.returncode == 0 and offline.stderr.count("weaker encoder tfidf") == 1
    assert "Traceback" not in offline.stderr and ".py" not in offline.stderr
    assert "weaker" not in run_init("b.rarefind").stderr


def test_model_download_accepts_very_long_hub_timeouts(tmp_path):
    timeouts = dict.fromkeys(["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"], str(10**9))
    script = "from rarefind.features.networks.hub import get_model_directory as f; f('dinov2')"
    environment = os.environ | timeouts | {"HF_HUB_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert list(tmp_path.rglob("model.safetensors"))


def test_saved_text_classifier_predicts_taught_classes(tickets_spec, tmp_path):
    with Project.create(tmp_path / "a.rarefind", tickets_spec) as project:
        project.teach_many(range(12), "fault")
        project.teach(300, "billing")
        project.save(tmp_path / "desk.model")
    new = pl.DataFrame(
        {"text": ["I want the money for that bill back", "my phone is slow today", None]}
    )
    assert rarefind.load(tmp_path / "desk.model").predict(new).tolist()[:2] == ["billing", "fault"]


def test_small_defect_in_large_image_is_queried_and_localised(tmp_path):
    (directory := tmp_path / "panels").mkdir()
    for index in range(40):
        image, position = make_panel_image(index == 39, index)
        image.save(directory / f"{index:02}.jpg")
    with Project.create(tmp_path / "a.rarefind", directory) as project:
        for _ in range(6):
            project.teach(id := project.ask().id, "flaw" if id == "39.jpg" else "sound")
        assert project.labels["39.jpg"] == "flaw"
        left, top, right, bottom = project.backend.get_details("39.jpg")["region"]
        assert left < position[0] < right < left + 0.25 and top < position[1] < bottom < top + 0.25
        project.save(tmp_path / "panels.model")
    assert rarefind.load(tmp_path / "panels.model").predict(directory)[[0, 39]].tolist() == [
        "sound",
        "flaw",
    ]


def test_labelling_during_background_encoding_exports_all_rows(tickets_spec, tmp_path, monkeypatch):
    monkeypatch.setitem(background_encoding.INITIAL_ROW_COUNTS, "text", 40)
    monkeypatch.setattr(
        background_encoding.BackgroundEncoder,
        "_encode_remaining",
        lambda self, _: self._stop_event.wait(),
    )
    with Project.create(tmp_path / "a.rarefind", tickets_spec) as project, project.scanning():
        project.teach(project.ask().id, "fault")
        assert "from 40 of the 301 items" in project.status().advice
        (match,) = project.search("invoice")
        project.teach(match.id, "billing")
        assert project.item(match.id).label == "billing"
        project.undo()
        project.export(tmp_path / "all.csv")
        assert len(pl.read_csv(tmp_path / "all.csv")) == 301
        assert "being encoded" not in project.status().advice


def test_questions_after_background_encoding_match_blocking_encoding(
    tickets_spec, tmp_path, monkeypatch
):
    monkeypatch.setitem(background_encoding.INITIAL_ROW_COUNTS, "text", 40)
    with Project.create(tmp_path / "a.rarefind", tickets_spec) as project, project.scanning():
        project.teach(first_id := project.ask().id, "fault")
        if early := project.backend._background_encoder:
            early._thread.join()
        with Project.create(tmp_path / "b.rarefind", tickets_spec) as reference:
            reference.teach(first_id, "fault")
            assert project.ask() == reference.ask()


def test_missing_extra_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(RarefindError, match=r'pip install ".\[pretrained\]"'):
        Finder(TEXTS, encoder="some/model")


@pytest.mark.parametrize("encoder", ["minilm", MINILM])
def test_paraphrases_without_common_words_have_close_embeddings(encoder):
    vectors = Vectorizer(encoder=encoder).fit_transform(TEXTS)
    distances = np.linalg.norm(vectors - vectors[0], axis=1)
    assert distances[1] < 0.9 * distances[2]


def test_embed_texts_applies_model_pooling_layers_prompt_and_length(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    hub.cap_timeouts()
    layers = [SentenceTransformer(MINILM)[0], modules.Pooling(384, "max"), modules.Dense(384, 16)]
    model = SentenceTransformer(modules=layers, prompts={"a": "topic: "}, default_prompt_name="a")
    model.max_seq_length = 8
    model.save(str(tmp_path))
    assert json.loads((tmp_path / "modules.json").read_text())[-1]["type"].endswith("Dense")
    actual = external.embed_texts(str(tmp_path), TEXTS)
    np.testing.assert_allclose(actual, normalise_rows(model.encode(TEXTS)), atol=1e-5)


def test_hub_model_embeds_mirrored_images_close_to_originals():
    stack = np.stack([TEMPLE, FLOWER, TEMPLE[:, ::-1], FLOWER[:, ::-1]])
    first_component = Vectorizer(encoder="facebook/dinov2-small").fit_transform(stack)[:, 0]
    assert (np.sign(first_component) * np.sign(first_component[0])).tolist() == [1, -1, 1, -1]


def test_model_of_wrong_modality_raises(tmp_path):
    with pytest.raises(RarefindError, match="is not a model of images"):
        Vectorizer(encoder=MINILM).fit(np.eye(4)[None])
    with pytest.raises(RarefindError, match=r"is not a model of text|did not load"):
        Vectorizer(encoder="facebook/dinov2-small").fit(TEXTS)
    with pytest.raises(RarefindError, match="did not load"):
        Vectorizer(encoder=str(tmp_path)).fit(TEXTS)
