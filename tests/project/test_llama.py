"""The protocol against a real server: llama.cpp, running SmolLM2 with 135 million parameters."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import gguf
import httpx2
import polars as pl
import pytest
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from rarefind import Project
from rarefind.features.networks.hub import cap_timeouts
from rarefind.project.team.endpoint import Endpoint
from rarefind.project.team.model_labelling import CallError, LabelRequest
from rarefind.sources.spec import SourceSpec

MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path):
    """Convert the hub's weights to GGUF, whose rotary embeddings pair adjacent rows."""
    cap_timeouts()
    config, tokenizer, tokenizer_config = (
        json.loads(Path(hf_hub_download(MODEL_ID, f"{name}.json")).read_text())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer, layer_count = gguf.GGUFWriter(path, "llama"), config["num_hidden_layers"]
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_block_count(layer_count)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(head_counts["q_proj"])
    writer.add_head_count_kv(head_counts["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special_tokens else 1 for token in tokens])
    writer.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layer_count)
    for name, tensor in load_file(hf_hub_download(MODEL_ID, "model.safetensors")).items():
        values = tensor.float().numpy()
        if head_count := head_counts.get(name.split(".")[-2]):
            values = (
                values.reshape(head_count, 2, -1, values.shape[1])
                .swapaxes(1, 2)
                .reshape(values.shape)
            )
        writer.add_tensor(
            names.get_name(name, (".weight",)), values.astype("f2" if values.ndim > 1 else "f4")
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    if not (program := os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")):
        assert "RAREFIND_NEEDS_SERVICES" not in os.environ
        pytest.skip("there is no llama-server on PATH")
    write_gguf(file := tmp_path_factory.mktemp("llama") / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [program, "-m", file, "--port", str(port), "-c", "512", "-t", "1", "-np", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture
def project(tmp_path):
    """Ten short texts, of which four are labelled, and one that exceeds the server's context."""
    nouns = ["apple", "pear", "plum", "mango", "lemon", "dog", "cat", "horse", "tiger", "sheep"]
    texts = [*(f"I saw one {noun} today" for noun in nouns), "7 " * 1_000]
    pl.DataFrame({"text": texts}).write_csv(file := tmp_path / "seen.csv")
    spec = SourceSpec(file, roles={"text": "text"})
    with Project.create(tmp_path / "a.rarefind", spec) as project:
        project.annotation_store.record_answers(
            "label", {"0": "fruit", "1": "fruit", "5": "animal", "6": "animal"}
        )
        yield project


def test_consult_answers_all_items_that_fit_in_context(llama_url, project):
    endpoint = Endpoint(llama_url, "smollm2")
    with pytest.warns(UserWarning, match="Item 10 got no answer.*400.*context"):
        answers = project.consult(endpoint)
    assert answers.total() == 6 and answers["fruit"] + answers["animal"] >= 4
    assert (endpoint.outcome_counts["rejected"], endpoint.outcome_counts["failed"]) == (1, 0)
    assert "response_format" in endpoint.build_body(LabelRequest("0", {}, {}, []))
    assert len(project.labels) == 4 and project.history(1)[0].author == "smollm2"


def test_endpoint_reports_truncated_reply(llama_url):
    class TokenLimitedEndpoint(Endpoint):
        def build_body(self, request):
            return super().build_body(request) | {"max_tokens": 2}

    with pytest.raises(CallError, match="truncated"):
        TokenLimitedEndpoint(llama_url, "smollm2")(LabelRequest("0", {"text": "A pear"}, {}, []))
