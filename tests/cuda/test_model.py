"""Llama on a GPU agrees with the dense model, and with the host."""

import shlex

import pytest
from checkpoints import LLAMA, write_llama
from conformance import BF16, sample
from oracle import assert_same
from test_llama import random_prompts, worst_error

import tilestitch as ts
from tilestitch.cli import main
from tilestitch.models.llama import Llama


@pytest.mark.parametrize(("quantize", "tolerance"), [(None, 5e-4), ("int8", 0.2)])
def test_logits_agree(tmp_path, monkeypatch, quantize, tolerance):
    tensors = write_llama(tmp_path)
    model = Llama(tmp_path, device="cuda", quantize=quantize)
    assert worst_error(monkeypatch, model, LLAMA, tensors, random_prompts(1, 63, 70)) < tolerance
    assert model.step.stats.compilations == 1


def test_bfloat16_activations_agree_with_the_host(tmp_path, monkeypatch):
    tensors = write_llama(tmp_path)
    errors = [
        worst_error(monkeypatch, model, LLAMA, tensors, random_prompts(1, 70))
        for model in (Llama(tmp_path, device=d, activations="bfloat16") for d in ("cpu", "cuda"))
    ]
    assert 5e-4 < errors[1] < 2 * errors[0]


@pytest.mark.parametrize("shape", [(960, 576), (576, 576), (1536, 576), (576, 1536)])
def test_a_decode_projection_has_a_tile_for_each_processor_of_an_h100(shape, on_gpu):
    x, w = sample(1, shape[1]), sample(*shape, dtype=BF16)
    project = ts.jit(lambda x, w: x @ w.T, dynamic={"x": 0})
    assert_same(project(x, w), x @ w.T.astype(x.dtype), 1e-4)
    assert project.stats.tasks >= 132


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
