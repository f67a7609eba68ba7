"""Qwen2, Qwen3 and Granite MoE give the logits that transformers does."""

import numpy as np
import pytest
from checkpoints import GRANITE, QWEN2, QWEN3, rewrite_tensors, write_llama
from test_llama import answers, random_prompts

from tilestitch.models import _checkpoint, llama
from tilestitch.models.llama import Llama

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

each_family = pytest.mark.parametrize(
    "config", [QWEN2, QWEN3, GRANITE], ids=lambda config: config["model_type"]
)


def theirs(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.fixture
def worst_error(monkeypatch):
    """The largest difference from transformers in any logit of three generated tokens."""
    seen = []
    monkeypatch.setattr(llama, "choose", lambda logits, *_: seen.append(logits) or len(seen))

    def measure(model, reference, prompts):
        sequences, errors = [list(prompt) for prompt in prompts], []
        for token in model.generate(prompts, max_tokens=3):
            with torch.no_grad():
                want = reference(torch.tensor([sequences[token.prompt]])).logits[0, -1].numpy()
            errors.append(np.abs(seen[-1] - want).max())
            sequences[token.prompt].append(token.id)
        assert len(errors) == 3 * len(prompts)
        return np.max(errors)

    return measure


@each_family
def test_logits_agree_with_one_compilation(tmp_path, monkeypatch, worst_error, config):
    monkeypatch.setattr(_checkpoint, "PIECE", 1000)
    write_llama(tmp_path, config)
    model, reference = Llama(tmp_path), theirs(tmp_path)
    assert worst_error(model, reference, random_prompts(1)) < 1e-4  # Most experts are idle.
    assert worst_error(model, reference, random_prompts(63, 2, 530, 65)) < 5e-4
    assert model.step.stats.compilations == 1


@pytest.mark.usefixtures("interpreting")
@each_family
def test_int8_is_close(tmp_path, worst_error, config):
    write_llama(tmp_path, config)
    model = Llama(tmp_path, quantize="int8")
    assert 1e-3 < worst_error(model, theirs(tmp_path), random_prompts(2)) < 0.15


@pytest.mark.usefixtures("interpreting")
@pytest.mark.parametrize(
    ("config", "original"), [(QWEN2, True), (QWEN3, True), (GRANITE, True), (GRANITE, False)]
)
def test_a_model_as_it_is_saved_today(tmp_path, worst_error, config, original):
    write_llama(tmp_path / "old", config)
    reference = theirs(tmp_path / "old")
    reference.save_pretrained(tmp_path / "new", save_original_format=original)
    (tmp_path / "old/tokenizer.json").rename(tmp_path / "new/tokenizer.json")
    assert worst_error(Llama(tmp_path / "new"), reference, random_prompts(2)) < 1e-4


def test_an_expert_that_no_token_chose_takes_no_part(tmp_path):
    """All the scores tie, so every token chooses the first three experts."""

    def answer(fill):
        def change(name, tensor):
            if "router" in name:
                tensor[:] = 0
            elif "_linear" in name:
                tensor[3:] = fill
            return name, tensor

        write_llama(tmp_path, GRANITE)
        rewrite_tensors(tmp_path, change)
        return answers(Llama(tmp_path), random_prompts(9), max_tokens=4)

    assert answer(np.nan) == answer(1) != [[0] * 4]
