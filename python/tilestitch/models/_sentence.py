"""What a checkpoint's sentence-transformers files say to do before and after the model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from ._checkpoint import Checkpoint

POOLING = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
TEXT_MODALITY = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}


@dataclass
class Pipeline:
    tokenizer_settings: dict[str, Any]  # They win over those of the tokenizer's own files.
    lower_case: bool
    prompt: str = ""  # Goes before every text.
    pooling: str = "mean"
    pools_prompt: bool = True
    unit_length: bool = False
    dimensions: int | None = None  # The vector is cut to these, last of all.


def read_pipeline(checkpoint: Checkpoint) -> Pipeline:
    # Without these two files the vectors are quite different, so a warning would not do.
    modules = checkpoint.read_json("modules.json", optional=True, kind=list, unreachable="raise")
    read = partial(
        checkpoint.read_json, optional=True, unreachable="raise" if modules else "ignore"
    )
    settings = read("sentence_bert_config.json")
    if not settings and (model_type := checkpoint.config["model_type"]) != "bert":
        settings = read(f"sentence_{model_type}_config.json")  # As early releases named it.
    pipeline = _read_transformer(checkpoint, settings)
    is_pooled = False
    for module in modules:
        if not isinstance(module, dict) or not {"type", "path"} <= module.keys():
            raise checkpoint.error("each module of modules.json should have a type and a path")
        name, file = str(module["type"]), f"{module['path'] or '.'}/config.json"
        kind = name.rpartition(".")[2] if name.startswith("sentence_transformers.") else None
        if kind == "Pooling":
            pipeline.pooling, pipeline.pools_prompt = _read_pooling(checkpoint, file)
            is_pooled = True
        elif kind == "Normalize":
            config = checkpoint.read_json(file, optional=True, unreachable="ignore")
            vector = "sentence_embedding"
            checkpoint.expect(config, module_input_name=vector, module_output_name=vector)
            pipeline.unit_length = is_pooled  # Before that, there is no vector to normalise.
        elif kind != "Transformer":
            raise checkpoint.error(f"the module {name} is not supported")
        elif module["path"] not in ("", ".") and checkpoint.find(file, unreachable="ignore"):
            raise checkpoint.error(f"a model in the subfolder {module['path']} is not supported")
    if modules:
        _read_encoding(checkpoint, pipeline)
    return pipeline


def _read_transformer(checkpoint: Checkpoint, settings: dict[str, Any]) -> Pipeline:
    checkpoint.expect(
        settings,
        config_args={},
        config_kwargs={},
        modality_config=TEXT_MODALITY,
        module_output_name="token_embeddings",
        processing_kwargs={},
        tokenizer_name_or_path=None,
        transformer_task="feature-extraction",
    )
    overrides = {}
    if settings.get("max_seq_length") is not None:
        overrides["model_max_length"] = checkpoint.positive("max_seq_length", int, section=settings)
    for key in ("tokenizer_args", "processor_kwargs"):
        overrides |= checkpoint.section(key, settings)
    return Pipeline(overrides, bool(settings.get("do_lower_case")))


def _read_pooling(checkpoint: Checkpoint, file: str) -> tuple[str, bool]:
    config = checkpoint.read_json(file)
    flags = [POOLING.get(key, key) for key in config if "pooling_mode_" in key and config[key]]
    modes = config.get("pooling_mode", flags or "mean")
    mode = " and ".join(map(str, modes)) if isinstance(modes, list) else str(modes)
    if mode not in POOLING.values():
        raise checkpoint.error(f"pooling by {mode!r} is not supported, only by 'mean' or 'cls'")
    return mode, bool(config.get("include_prompt", True))


def _read_encoding(checkpoint: Checkpoint, pipeline: Pipeline) -> None:
    config = checkpoint.read_json("config_sentence_transformers.json", optional=True)
    checkpoint.expect(config, model_type="SentenceTransformer")
    if (name := config.get("default_prompt_name")) is not None:
        prompts = {"query": "", "document": ""} | checkpoint.section("prompts", config)
        if not isinstance(prompt := prompts.get(str(name), False), str | None):
            raise checkpoint.error(
                f"default_prompt_name is {name!r}, which is not among its prompts"
            )
        pipeline.prompt = prompt or ""
    if config.get("truncate_dim") is not None:
        pipeline.dimensions = checkpoint.positive("truncate_dim", int, section=config)
