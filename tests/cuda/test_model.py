"""Llama on a GPU agrees with the dense model, and with the host."""

import shlex

import pytest
from checkpoints import LLAMA, write_llama
from test_llama import random_prompts, worst_error

from tilestitch.cli import main
from tilestitch.models.llama import Llama


@pytest.mark.parametrize(("quantize", "tolerance"), [(None, 5e-4), ("int8", 0.2)])
def test_logits_agree(tmp_path, monkeypatch, quantize, tolerance):
    tensors = write_llama(tmp_path)
    model = Llama(tmp_path, device="cuda", quantize=quantize)
    assert worst_error(monkeypatch, model, LLAMA, tensors, random_prompts(1, 63, 70)) < tolerance
    assert model.step.stats.compilations == 1


def test_a_step_is_replayed_while_its_sequences_grow(tmp_path):
    write_llama(tmp_path)
    prompts, model = random_prompts(60, 5), Llama(tmp_path, device="cuda")
    tokens = list(model.generate(prompts, max_tokens=8, ignore_end=True))
    assert model.step.stats.replayed_tasks == model.step.stats.tasks
    assert tokens == list(Llama(tmp_path).generate(prompts, max_tokens=8, ignore_end=True))


def test_the_command_answers_as_on_the_host(tmp_path, capsys):
    write_llama(tmp_path)
    answers = []
    for device in ("cpu", "cuda"):
        line = f"generate --max-tokens 8 --json --device {device} hello --model"
        assert main([*shlex.split(line), str(tmp_path)]) == 0
        answers.append(capsys.readouterr().out)
    assert answers[0] == answers[1] != ""
