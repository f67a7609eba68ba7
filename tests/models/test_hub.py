"""Models by name, from a stand-in for the Hub and from what it left in the cache."""

import functools
import hashlib
import http.server
import shutil
import threading
import types

import huggingface_hub
import numpy as np
import pytest
from checkpoints import GRANITE, QWEN2, QWEN3, update_json, write_bert, write_llama

from tilestitch.models.bert import Bert
from tilestitch.models.llama import Llama

NAME, COMMIT = "tests/tiny", "1" * 40
pytestmark = [pytest.mark.usefixtures("interpreting"), pytest.mark.filterwarnings("error")]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `hub.folder` on the loopback interface."""
    hub = types.SimpleNamespace(folder=tmp_path / "model", asked=[], denied=[], is_mirror=False)
    hub.folder.mkdir()
    hub.snapshot = tmp_path / "cache/models--tests--tiny/snapshots" / COMMIT
    hub.go_offline = lambda: monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.partition("/resolve/")[2].partition("/")[2]
            hub.asked.append(name)
            exists = (hub.folder / name).is_file()
            body = (hub.folder / name).read_bytes() if exists else b""
            self.send_response(403 if name in hub.denied else 200 if exists else 404)
            self.send_header("Content-Length", len(body))
            if exists or not hub.is_mirror:
                self.send_header("X-Repo-Commit", COMMIT)
                self.send_header("ETag", hashlib.sha1(body).hexdigest())
            if not exists and not hub.is_mirror:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = functools.partial(
            huggingface_hub.hf_hub_download, endpoint=endpoint, token=False
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield hub
        server.shutdown()


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_file_that_the_model_lacks_is_no_fault(hub, is_mirror):
    write_bert(hub.folder)
    hub.is_mirror = is_mirror
    np.testing.assert_array_equal(Bert(NAME).embed(["a"]), Bert(hub.folder).embed(["a"]))


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_model_that_has_run_once_runs_offline(hub, is_mirror):
    hub.is_mirror = is_mirror
    write_llama(hub.folder, shards=2)
    online = Llama(NAME).encode("a")
    hub.go_offline()
    assert Llama(NAME).encode("a") == online


@pytest.mark.parametrize(
    "file", ["modules.json", "sentence_bert_config.json", "Pooling/config.json"]
)
def test_a_partial_cache_is_refused(hub, file):
    write_bert(hub.folder)
    Bert(NAME)
    (hub.snapshot / file).unlink()
    hub.denied.append(file)
    for _ in ("the Hub fails", "offline"):
        with pytest.raises(ValueError, match=f"{file} is neither cached nor to be had"):
            Bert(NAME)
        hub.go_offline()


def test_a_file_that_many_models_lack_is_warned_of_at_the_users_line(hub):
    write_llama(hub.folder)
    update_json(hub.folder / "generation_config.json", {"eos_token_id": 3})
    Llama(NAME)
    (hub.snapshot / "generation_config.json").unlink()
    hub.go_offline()
    with pytest.warns(UserWarning, match="generation_config.json is neither cached") as caught:
        Llama(NAME)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.skipif(not hasattr(huggingface_hub, "get_cached_repo_tree"), reason="an older library")
def test_a_whole_download_runs_offline(hub, monkeypatch):
    write_bert(hub.folder)
    Bert(NAME)
    shutil.rmtree(hub.snapshot.parents[1] / ".no_exist")
    files = [types.SimpleNamespace(path=path.name) for path in hub.folder.iterdir()]
    monkeypatch.setattr(huggingface_hub, "get_cached_repo_tree", lambda name: files)
    hub.go_offline()
    assert Bert(NAME).max_tokens == 150


def test_a_link_whose_file_has_gone_is_not_an_absent_file(tmp_path):
    write_bert(tmp_path)
    (tmp_path / "modules.json").unlink()
    (tmp_path / "modules.json").symlink_to("../blobs/gone")
    with pytest.raises(ValueError, match=r"modules\.json is a link to nothing"):
        Bert(tmp_path)


@pytest.mark.parametrize(
    ("model", "file", "changes"),
    [
        (Llama, "config.json", {"rope_scaling": {"rope_type": "yarn", "factor": 4}}),
        (Llama, "config.json", {"rope_parameters": {"partial_rotary_factor": 0.5}}),
        (Llama, "config.json", {"rope_scaling": "linear"}),
        (Llama, "config.json", {"rms_norm_eps": "small"}),
        (Llama, "config.json", {"is_causal": False}),
        (Llama, "generation_config.json", {"repetition_penalty": -1}),
        (Llama, "generation_config.json", {"eos_token_id": "</s>"}),
        (Llama, "generation_config.json", {"stop_strings": [1]}),
        (Llama, "tokenizer_config.json", {"added_tokens_decoder": {"1": 2}}),
        (Bert, "config.json", {"type_vocab_size": 0}),
        (Bert, "config.json", {"is_causal": True}),
        (Bert, "config.json", {"hidden_act": "mish"}),
        (Bert, "config_sentence_transformers.json", {"default_prompt_name": "absent"}),
        (Bert, "config_sentence_transformers.json", {"model_type": "SparseEncoder"}),
        (Bert, "sentence_bert_config.json", {"transformer_task": "fill-mask"}),
        (Bert, "sentence_bert_config.json", {"processing_kwargs": {"text": {"max_length": 9}}}),
        (Bert, "Normalize/config.json", {"module_input_name": "token_embeddings"}),
    ],
)
def test_a_setting_is_refused_before_the_weights_are_fetched(hub, model, file, changes):
    (write_llama if model is Llama else write_bert)(hub.folder)
    update_json(hub.folder / file, changes)
    with pytest.raises(ValueError, match=rf"{NAME}: .*(rope_type|partial|{file}|{min(changes)})"):
        model(NAME)
    assert not [name for name in hub.asked if "safetensors" in name]


@pytest.mark.parametrize(
    ("config", "key", "value"),
    [
        (QWEN2, "use_sliding_window", True),
        (QWEN2, "layer_types", ["full_attention", "sliding_attention"]),
        (QWEN2, "architectures", ["Qwen2ForSequenceClassification"]),
        (QWEN3, "use_sliding_window", True),
        (QWEN3, "attention_bias", True),
        (QWEN3, "quantization_config", {"quant_method": "fp8"}),
        (GRANITE, "attention_bias", True),
        (GRANITE, "num_experts_per_tok", 8),
        (GRANITE, "logits_scaling", 0),
    ],
)
def test_a_familys_setting_is_refused_before_the_weights_are_fetched(hub, config, key, value):
    write_llama(hub.folder, config)
    update_json(hub.folder / "config.json", {key: value})
    with pytest.raises(ValueError, match=f"{NAME}: {key}"):
        Llama(NAME)
    assert not [name for name in hub.asked if "safetensors" in name]
