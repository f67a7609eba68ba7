"""The paged, batched Llama agrees with a dense one, however its work is scheduled."""

from collections import defaultdict

import numpy as np
import pytest
from checkpoints import LLAMA, START, write_json, write_llama
from dense import llama_logits

import tilestitch as ts
from tilestitch.models import _checkpoint, llama
from tilestitch.models._sampling import choose
from tilestitch.models.llama import Llama, Sampling

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    tensors = write_llama(folder)
    return Llama(folder), tensors


def random_prompts(*lengths):
    rng = np.random.default_rng(1)
    return [rng.integers(0, 256, length).tolist() for length in lengths]


def answers(model, prompts, **options):
    ids = [[] for _ in prompts]
    for token in model.generate(prompts, **options):
        ids[token.prompt].append(token.id)
    return ids


def worst_error(monkeypatch, model, config, tensors, prompts, **options):
    """The largest difference from the dense model in any logit of any generated token."""
    latest = []

    def record(logits, *rest):
        latest.append(logits.copy())
        return choose(logits, *rest)

    monkeypatch.setattr(llama, "choose", record)
    steps = defaultdict(list)
    for token in model.generate(prompts, max_tokens=4, ignore_end=True, **options):
        steps[token.prompt].append((token.id, latest.pop()))
    errors = []
    for index, prompt in enumerate(prompts):
        ids, logits = zip(*steps[index], strict=True)
        want = llama_logits(config, tensors, prompt + list(ids))[len(prompt) - 1 : -1]
        assert list(ids) == np.argmax(logits, axis=1).tolist()
        errors.append(np.abs(logits - want).max())
    return np.max(errors)


@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_logits_agree_at_page_edges_with_one_compilation(tiny, monkeypatch, batch_size):
    model, tensors = tiny
    prompts = random_prompts(1, 63, 64, 530, 65, 21, 22, 127)  # 530 tokens take two steps.
    assert worst_error(monkeypatch, model, LLAMA, tensors, prompts, batch_size=batch_size) < 5e-4
    assert model.step.stats.compilations == 1


@pytest.mark.parametrize(
    ("changes", "dtype", "shards"),
    [
        ({"tie_word_embeddings": False, "rope_parameters": LLAMA3_ROPE}, np.float16, 3),
        ({"num_key_value_heads": 6}, np.float32, 1),
        ({"rope_parameters": LLAMA3_ROPE | {"rope_type": "linear"}}, np.float32, 1),
    ],
)
def test_other_layouts_agree(tmp_path, monkeypatch, changes, dtype, shards):
    monkeypatch.setattr(_checkpoint, "PIECE", 500)
    config = LLAMA | changes
    tensors = write_llama(tmp_path, config, dtype, shards)
    with ts.options(interpret=True):
        assert worst_error(monkeypatch, Llama(tmp_path), config, tensors, random_prompts(9)) < 5e-4


@pytest.mark.parametrize(
    ("quantize", "activations", "most"),
    [("int8", None, 0.15), ("int8", "int8", 0.2), ("int4", "int8", 2), (None, "bfloat16", 0.1)],
)
def test_a_rounded_mode_is_close(tmp_path, monkeypatch, quantize, activations, most):
    tensors = write_llama(tmp_path)
    model = Llama(tmp_path, quantize=quantize, activations=activations)
    error = worst_error(monkeypatch, model, LLAMA, tensors, random_prompts(5, 70))
    assert most / 150 < error < most


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int2"}, "quantize must be"),
        ({"activations": "float16"}, "activations must be"),
        ({"activations": "int8"}, "need integer weights"),
    ],
)
def test_a_mode_that_does_not_exist_is_refused_before_any_file_is_read(options, message):
    with pytest.raises(ValueError, match=message):
        Llama("no such folder", **options)


def test_a_waiting_prompt_joins_when_another_finishes(tiny):
    prompts = random_prompts(698, 3, 3)  # The context leaves the first room for two tokens.
    tokens = tiny[0].generate(prompts, max_tokens=4, batch_size=2, ignore_end=True)
    assert [token.prompt for token in tokens] == [0, 1, 0, 1, 1, 2, 1, 2, 2, 2]


def test_an_end_token_ends_the_answer(tiny, tmp_path):
    prompts = random_prompts(7)
    (whole,) = answers(tiny[0], prompts, max_tokens=8)
    write_llama(tmp_path)
    write_json(tmp_path / "generation_config.json", {"eos_token_id": [259, whole[3]]})
    assert answers(Llama(tmp_path), prompts) == [whole[: whole.index(whole[3]) + 1]]


def test_a_seed_fixes_the_samples_whatever_the_batch(tiny):
    def sample(seed, batch_size):
        sampling = Sampling(temperature=1, seed=seed)
        return answers(
            tiny[0], [[1, 2]] * 3, max_tokens=8, sampling=sampling, batch_size=batch_size
        )

    first = sample(0, 1)
    assert first == sample(0, 3) != sample(1, 3)
    assert first[0] != first[1]


@pytest.mark.parametrize(
    ("sampling", "odds"),
    [
        (Sampling(), [0, 1, 0, 0]),
        (Sampling(1), [1, 4, 2, 3]),
        (Sampling(0.5), [1, 16, 4, 9]),
        (Sampling(1, top_k=2), [0, 4, 0, 3]),
        (Sampling(1, top_k=9), [1, 4, 2, 3]),
        (Sampling(1, top_p=0.75), [0, 4, 2, 3]),
        (Sampling(1, top_k=3, top_p=0.75), [0, 4, 0, 3]),
    ],
)
def test_sampling_follows_the_distribution(sampling, odds):
    rng, logits = np.random.default_rng(0), np.log(np.float32([1, 4, 2, 3]))
    counts = np.bincount([choose(logits, sampling, rng) for _ in range(3000)], minlength=4)
    np.testing.assert_allclose(counts / 3000, np.divide(odds, sum(odds)), atol=0.03)
    assert (counts == 0).tolist() == [weight == 0 for weight in odds]


def test_the_chat_template_wraps_a_prompt_that_stays_text(tiny):
    model, _ = tiny
    for raw, text in [(False, "<s>user: {{ 1 }} é bot:"), (True, "<s>{{ 1 }} é")]:
        ids = model.encode("{{ 1 }} é", raw=raw)
        assert model.tokenizer.decode(ids, skip_special_tokens=False) == text
        assert ids.count(START) == 1


@pytest.mark.parametrize(
    ("prompt", "message"),
    [([], "has 0 tokens"), ([1] * 700, "700 tokens; the model takes 1 to 699"), ([-1], "outside")],
)
def test_a_bad_prompt_is_refused(tiny, prompt, message):
    with pytest.raises(ValueError, match=f"prompt 2 .*{message}"):
        tiny[0].generate([[1], prompt])


def test_a_refused_prompt_leaves_the_others_their_numbers_and_samples(tiny):
    model, refused = tiny[0], {}
    options = {"max_tokens": 5, "sampling": Sampling(1, seed=0), "on_error": refused.__setitem__}
    usual = answers(model, [[1], [2], [3]], **options)
    assert answers(model, [[1], [2] * 700, [3]], **options) == [usual[0], [], usual[2]]
    assert answers(model, [[]], **options) == [[]]
    assert [str(refused[index])[:14] for index in (0, 1)] == ["prompt 1 has 0", "prompt 2 has 7"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "the architecture 'gpt2' is not supported"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ({"attention_bias": True}, "attention_bias = true is not supported"),
        ({"hidden_act": "relu"}, 'hidden_act = "relu" is not supported'),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_type = 'yarn' is not supported"),
        ({"hidden_size": None}, "has no hidden_size"),
        ({"hidden_size": "72"}, "hidden_size should be a positive int, not '72'"),
        ({"num_key_value_heads": 4}, "6 heads cannot share 4"),
        ({"vocab_size": 100}, "the tokenizer has 258 tokens"),
        ({"intermediate_size": 99}, r"gate_proj.weight is \[100, 72\] but .* \[99, 72\]"),
        ({"tie_word_embeddings": False}, "no tensor lm_head.weight"),
    ],
)
def test_an_unsupported_configuration_is_refused_by_name(tmp_path, changes, message):
    write_llama(tmp_path)
    write_json(tmp_path / "config.json", LLAMA | changes)
    with pytest.raises(ValueError, match=message):
        Llama(tmp_path)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_truncated_or_missing_file_is_named(tmp_path, file):
    write_llama(tmp_path)
    path = tmp_path / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=file):
        Llama(tmp_path)
    path.unlink()
    with pytest.raises(ValueError, match=f"the folder has no {file}"):
        Llama(tmp_path)


def test_a_decode_step_is_replayed_while_its_sequences_grow(tmp_path):
    write_llama(tmp_path)
    prompts, model = random_prompts(70, 66), Llama(tmp_path)
    with ts.options(verify=True):
        tokens = list(model.generate(prompts, max_tokens=12, ignore_end=True))
    assert model.step.stats.replayed_tasks == model.step.stats.tasks
    with ts.options(replay=False):
        assert tokens == list(model.generate(prompts, max_tokens=12, ignore_end=True))
