"""Each setting of a checkpoint means what it does to transformers."""

import numpy as np
import pytest
from checkpoints import END, LLAMA, update_json, write_json, write_llama
from tokenizers import Tokenizer, models, normalizers

from tilestitch.models import llama
from tilestitch.models.llama import Llama, Sampling

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

PROMPT = [5, 9, 5, 9, 200, 5]
LINEAR = {"rope_type": "linear", "factor": 4.0}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
TOKENIZER, SPECIAL = "tokenizer_config.json", "special_tokens_map.json"


def their_answer(folder, count, **options):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    options |= {"max_new_tokens": count, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(torch.tensor([PROMPT]), **options)
    return output.sequences[0, len(PROMPT) :].tolist(), output.logits[0][0].numpy()


def our_answer(folder, count, **options):
    return [token.id for token in Llama(folder).generate([PROMPT], max_tokens=count, **options)]


@pytest.mark.usefixtures("interpreting")
@pytest.mark.parametrize(
    "changes",
    [
        {"rope_scaling": LINEAR, "rope_parameters": {"rope_type": "default", "rope_theta": 90.0}},
        {"rope_scaling": None, "rope_parameters": LINEAR | {"rope_theta": 90.0}},
        {"rope_scaling": LLAMA3},
        {
            "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 300},
            "original_max_position_embeddings": 16,
        },
        {"tie_word_embeddings": True},  # But the file has a head of its own.
    ],
)
def test_a_configuration(tmp_path, monkeypatch, changes):
    write_llama(tmp_path, LLAMA | {"tie_word_embeddings": False})
    update_json(tmp_path / "config.json", changes)
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": {"left": "over"}})
    seen = []
    monkeypatch.setattr(llama, "choose", lambda logits, *_: seen.append(logits) or 0)
    our_answer(tmp_path, 1)
    np.testing.assert_allclose(seen[0], their_answer(tmp_path, 1)[1], atol=1e-4)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    """The answer under no rules. It repeats itself."""
    folder = tmp_path_factory.mktemp("llama")
    write_llama(folder)
    return our_answer(folder, 24)


@pytest.mark.parametrize(
    "rules",
    [
        lambda usual: {"repetition_penalty": 1.5},
        lambda usual: {"no_repeat_ngram_size": 1},
        lambda usual: {"no_repeat_ngram_size": 3},
        lambda usual: {"suppress_tokens": [usual[1], 9999]},
        lambda usual: {"begin_suppress_tokens": [usual[0]]},
        lambda usual: {"bad_words_ids": [usual[2:4], [usual[-1]], [END]]},
        lambda usual: {"eos_token_id": usual[0], "min_new_tokens": 3},
        lambda usual: {"eos_token_id": usual[0], "min_length": len(PROMPT) + 2},
    ],
    ids=lambda rules: max(rules(range(9))),
)
def test_a_rule_of_generation(tmp_path, usual, rules):
    write_llama(tmp_path)
    write_json(tmp_path / "generation_config.json", {"eos_token_id": END} | rules(usual))
    ours = our_answer(tmp_path, 24)
    assert ours == their_answer(tmp_path, 24)[0]
    assert ours != usual[: len(ours)]


def test_a_penalty_in_config_json_and_one_of_the_callers(tmp_path, usual):
    write_llama(tmp_path, LLAMA | {"repetition_penalty": 1.5})
    assert our_answer(tmp_path, 24) == their_answer(tmp_path, 24)[0] != usual
    assert our_answer(tmp_path, 24, sampling=Sampling(repetition_penalty=1)) == usual


def assert_same_tokens(folder, prompt):
    ours, theirs = Llama(folder), transformers.AutoTokenizer.from_pretrained(folder)
    chat = [{"role": "user", "content": prompt}]
    wanted = theirs.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    assert ours.encode(prompt) == wanted
    chat = [{"role": role, "content": prompt} for role in ("system", "user", "assistant", "user")]
    wanted = theirs.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    assert ours.encode(chat) == ours.encode(chat[1:], system=prompt) == wanted
    assert ours.encode(prompt, raw=True) == theirs.encode(prompt)


@pytest.mark.parametrize(
    "template",
    [
        "{{ tools is none }} {{ documents is none }} {% if tools is not none %}tools{% endif %}",
        "{{ messages | tojson }} {{ {'b': 1, 'a': [2]} | tojson(indent=2) }}",
        "{{ messages[0] | tojson(true, separators=(',', ':'), sort_keys=true) }}",
        "a\n  {% generation %}\n{% set x = 1 %}b {{ x }} {%- endgeneration %}\n{{ x }}",
        "{% macro m() %}{{ strftime_now('%%') }}{{ bos_token }}{% endmacro %}{{ m() }}",
        [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}],
    ],
)
def test_a_chat_template(tmp_path, template):
    write_llama(tmp_path)
    write_json(tmp_path / TOKENIZER, {"chat_template": template, "bos_token": "<s>"})
    assert_same_tokens(tmp_path, "<b> & 'é'")


@pytest.mark.parametrize(
    "files",
    [
        {SPECIAL: {"bos_token": "<s>", "eos_token": {"content": "</s>"}}},
        {SPECIAL: {"bos_token": "</s>"}, TOKENIZER: {"bos_token": "<s>"}},
        {SPECIAL: {"bos_token": "</s>"}, TOKENIZER: {"added_tokens_decoder": {}}},
        {TOKENIZER: {"extra_special_tokens": {"turn_token": "<turn>"}}},
        {TOKENIZER: {"additional_special_tokens": ["<turn>"]}},
        {TOKENIZER: {"added_tokens_decoder": {"258": {"content": "<turn>", "lstrip": True}}}},
        {TOKENIZER: {"eos_token": "</s>", "split_special_tokens": True}},
        {
            TOKENIZER: {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True},
            SPECIAL: {"bos_token": "<s>", "eos_token": "</s>"},
        },
    ],
)
def test_special_tokens(tmp_path, files):
    write_llama(tmp_path)
    update_json(tmp_path / "tokenizer.json", {"padding": None})  # Its token is not in the file.
    template = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}{{ turn_token }}"
    write_json(tmp_path / TOKENIZER, {"chat_template": template})
    for file, changes in files.items():
        update_json(tmp_path / file, changes)
    assert_same_tokens(tmp_path, "a <turn> b")


@pytest.mark.parametrize("settings", [{}, {"legacy": True}, {"add_prefix_space": False}])
def test_where_llamas_own_tokenizer_puts_a_space(tmp_path, settings):
    write_llama(tmp_path)
    pieces = {piece: i for i, piece in enumerate(["<unk>", "<s>", "</s>", "▁", "a", "▁a"])}
    tokenizer = Tokenizer(models.BPE(pieces, [("▁", "a")], byte_fallback=True))
    steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    template = "a{{ bos_token }}{{ messages[0].content }}{{ eos_token }}a"
    settings = settings | {"tokenizer_class": "LlamaTokenizerFast", "chat_template": template}
    write_json(tmp_path / TOKENIZER, settings)
    assert_same_tokens(tmp_path, " a aa")
