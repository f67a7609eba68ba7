"""Llama with its weights shared among ranks."""

import json
import sys

import pytest
from checkpoints import GRANITE, LLAMA, QWEN2, QWEN3, write_llama
from launching import mpirun, needs_mpi

from tilestitch.cli import main

pytestmark = needs_mpi

PROMPTS = "café\n" + "a long prompt, " * 9 + "\nx\n"
SHARES = """
import sys
import numpy as np
import tilestitch as ts
from tilestitch.models.llama import Llama, Sampling

group = ts.dist.Group()
whole, shard = Llama(sys.argv[1]), Llama(sys.argv[1], group=group)
for name in ("qkv", "output", "gate", "up", "down", "head"):
    own, everything = (np.prod(getattr(m._weights, name).weight.shape) for m in (shard, whole))
    assert own == everything / 2 or name in ("gate", "up", "down") and own < 0.7 * everything
    assert group.all_reduce(own) == everything
unseeded = [t.id for t in shard.generate([[1, 2]], max_tokens=20, sampling=Sampling(5.0))]
assert group.broadcast(unseeded).tolist() == unseeded
"""
EXPERTS = """
import sys
import tilestitch as ts
from tilestitch.models.llama import Llama

group = ts.dist.Group()
whole, shard = Llama(sys.argv[1]), Llama(sys.argv[1], group=group)
for name in ("gate", "up", "down"):
    own, everything = (getattr(m._weights, name).weight.shape for m in (shard, whole))
    assert own[1:] == everything[1:] and own[0] <= everything[0] / 3
    assert group.all_reduce(own[0]) == everything[0]
with ts.options(interpret=True):
    alone, together = (list(m.generate([[1, 2, 3]], max_tokens=3)) for m in (whole, shard))
assert alone == together
"""
FAMILIES = """
import sys
import numpy as np
import tilestitch as ts
from tilestitch.models import llama

group, seen = ts.dist.Group(), []
llama.choose = lambda logits, *_: seen.append(logits) or 0
for folder in sys.argv[1:]:
    for quantize in (None, "int8", "int4"):
        for ranks in (None, group):
            model = llama.Llama(folder, quantize=quantize, group=ranks)
            with ts.options(interpret=True):
                list(model.generate([[1, 2, 3]], max_tokens=1))
        np.testing.assert_allclose(seen[-1], seen[-2], atol=1e-4)
"""


@pytest.mark.parametrize(
    ("ranks", "tied", "options"),
    [(2, True, []), (3, False, []), (4, True, ["--quantize", "int8"])],
)
def test_the_same_greedy_tokens(tmp_path, capsys, ranks, tied, options):
    """The model has two KV heads, so from three ranks on some have none."""
    write_llama(tmp_path, LLAMA | {"tie_word_embeddings": tied})
    (tmp_path / "prompts").write_text(PROMPTS)
    line = ["generate", "--model", str(tmp_path), "--json", "--max-tokens", "24", *options]
    line += ["--batch-size", "2", "--prompts-file"]
    assert main([*line, str(tmp_path / "prompts")]) == 0
    alone = capsys.readouterr().out
    done = mpirun(ranks, sys.executable, "-m", "tilestitch", *line, "-", stdin=PROMPTS)
    assert done.stdout == alone
    assert len(json.loads(alone.splitlines()[0])["tokens"]) == 24
    assert done.stderr.count("tokens/s") == 1


def test_each_rank_holds_its_share_and_samples_alike(tmp_path):
    write_llama(tmp_path, LLAMA | {"tie_word_embeddings": False})
    mpirun(2, sys.executable, "-c", SHARES, tmp_path)


def test_the_other_families_give_the_same_logits(tmp_path):
    for config in (QWEN2, QWEN3, GRANITE):
        write_llama(tmp_path / config["model_type"], config)
    mpirun(3, sys.executable, "-c", FAMILIES, *tmp_path.iterdir())


@pytest.mark.parametrize("experts", [7, 3])
def test_experts_are_shared_out_whole(tmp_path, experts):
    write_llama(tmp_path, GRANITE | {"num_local_experts": experts})
    mpirun(4, sys.executable, "-c", EXPERTS, tmp_path)


def test_an_error_ends_every_rank():
    done = mpirun(2, sys.executable, "-m", "tilestitch", "generate", check=False)
    assert done.returncode == 1
    assert "give a prompt" in done.stderr
    assert "Traceback" not in done.stderr
