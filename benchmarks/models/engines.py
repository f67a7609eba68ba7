"""Greedy generation behind one interface.

An engine's `steps(prompts, count)` yields, `count` times, the next token of every prompt. Its
`all_logits(ids)` gives those after each token.
"""

import numpy as np
import torch
import transformers

from tilestitch.models._batching import pages_for
from tilestitch.models._llama_step import PAGE, Batch
from tilestitch.models.llama import Llama


class Tilestitch:
    def __init__(self, name, quantize=None, activations=None):
        self.model = Llama(name, quantize=quantize, activations=activations)

    def steps(self, prompts, count):
        tokens = self.model.generate(
            prompts, max_tokens=count, batch_size=len(prompts), ignore_end=True
        )
        # Prompts that all fit the first step advance together.
        for step in zip(*[tokens] * len(prompts), strict=True):
            assert [token.prompt for token in step] == list(range(len(prompts)))
            yield [token.id for token in step]

    def all_logits(self, ids):
        """The step gives only a sequence's last logits, so each prefix is a sequence of its own."""
        model, at, pages = self.model, np.arange(len(ids)), pages_for(len(ids))
        table = np.zeros((len(ids), pages_for(model._sizes.context)), np.int64)
        table[:, :pages] = np.arange(pages)
        batch = Batch(np.array(ids), at, at // PAGE, np.arange(len(ids) + 1), at + 1, table)
        return model.step(model._weights, model._new_cache(pages), batch)


class Transformers:
    """A bare loop, which is leaner than `generate`, over prompts padded on the left."""

    def __init__(self, name, dtype):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=getattr(torch, dtype)
        )

    @torch.inference_mode()
    def steps(self, prompts, count):
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
        padding = width - torch.tensor([len(prompt) for prompt in prompts])[:, None]
        cache = transformers.DynamicCache(config=self.model.config)
        for length in range(width, width + count):
            positions = torch.arange(length) - padding
            output = self.model(
                ids,
                attention_mask=positions >= 0,
                position_ids=positions[:, -ids.shape[1] :].clamp(min=0),
                cache=cache,
                logits_to_keep=1,
            )
            ids = output.logits.argmax(dim=-1)
            yield ids[:, 0].tolist()


def answers(engine, prompts, count):
    """[prompts, count]."""
    return np.array(list(engine.steps(prompts, count))).T
