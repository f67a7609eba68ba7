"""The `tilestitch` command."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence

import tilestitch as ts

MODEL_PACKAGES = ("huggingface_hub", "jinja2", "safetensors", "tokenizers")


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        # Imported on demand: only some commands need the `models` extra.
        command = importlib.import_module(f"._{args.command}", __name__)
        threads = {"threads": args.threads} if args.threads else {}
        with ts.options(**threads), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int | None = command.run(args)
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in MODEL_PACKAGES:
            raise
        return _fail(f"{args.command} needs {package}: pip install 'tilestitch[models]'")
    except BrokenPipeError:
        # The reader has gone. Python flushes standard output again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, MemoryError, RuntimeError, ts.CompileError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    return status or 0


def _fail(message: str) -> int:
    print(f"tilestitch: error: {message}", file=sys.stderr)
    return 1


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"tilestitch: warning: {message}", file=sys.stderr)


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = 0
    if not rate > 0:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
    return rate


def _counts(text: str) -> list[int]:
    return [_count(part.strip()) for part in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tilestitch", description="Runs programs and models compiled by Tilestitch."
    )
    parser.add_argument("--version", action="version", version=ts.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, model: str | None = None) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if model:
            command.add_argument(
                "--model",
                default=model,
                metavar="NAME_OR_FOLDER",
                help="a Hugging Face model or a folder (default: %(default)s)",
            )
        command.add_argument("--threads", type=_count, metavar="N", help="default: every core")
        return command

    demo = add_command(
        "demo", "compile two ragged programs, check them and time them against NumPy"
    )
    demo.add_argument(
        "-o", "--output", metavar="FOLDER", help="for its trace and report (default: a new one)"
    )
    _add_generate_options(
        add_command(
            "generate",
            "answer prompts with a Llama, Qwen2, Qwen3 or Granite MoE model",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
        )
    )
    embed = add_command(
        "embed",
        "embed lines of text with a BERT, RoBERTa or XLM-R model",
        "sentence-transformers/all-MiniLM-L6-v2",
    )
    embed.add_argument("file", help="UTF-8 text, one text a line; - for standard input")
    embed.add_argument(
        "-o", "--output", required=True, metavar="FILE.npy", help="receives one row for each line"
    )
    summary = "show or empty the cache of compiled code"
    cache = commands.add_parser("cache", help=summary, description=summary)
    cache.add_argument("action", choices=["info", "clear"])
    _add_tools(commands.add_parser)
    parser.set_defaults(threads=None)
    return parser


def _add_tools(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    def add_tool(name: str, summary: str) -> argparse.ArgumentParser:
        return add_parser(name, help=summary, description=summary, allow_abbrev=False)

    report = add_tool("report", "say where the time of a traced run went")
    simulate = add_tool("simulate", "predict a traced run's time on other numbers of cores")
    for command in (report, simulate):
        command.add_argument("trace", help="a file that ts.trace wrote")
        command.add_argument("--call", type=_count, metavar="N", help="only that call, from 1")
    add = report.add_argument
    add("--top", type=_count, default=10, metavar="N", help="rows of each table (default: 10)")
    add("--html", nargs="?", const=True, metavar="FILE", help="write a page (beside the trace)")
    add = report.add_argument_group("the graph of the last call").add_argument
    add("--dot", metavar="FILE", help="write its tasks and edges for Graphviz")
    add("--csv", metavar="FILE", help="write its edges as CSV")
    add("--slots", metavar="FILE", help="write its slots as CSV")
    simulate.add_argument(
        "--cores", type=_counts, default="2,8,64", metavar="N,...", help="default: %(default)s"
    )
    simulate.add_argument(
        "--bandwidth",
        type=_rate,
        metavar="GB/S",
        help="of memory, for all cores (default: no limit)",
    )
    inspect = add_tool("inspect", "describe a saved program, without running it")
    inspect.add_argument("file", help="a .tsp file")
    inspect.add_argument("--explain", action="store_true", help="also list its loops and kernels")


def _add_generate_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("prompts", nargs="*", metavar="PROMPT", help="each is answered on its own")
    add("--prompts-file", metavar="FILE", help="UTF-8, one prompt a line; - for standard input")
    add("--messages-file", metavar="FILE", help="conversations in JSON; - for standard input")
    add("--system", metavar="TEXT", help="a system prompt, which goes before every prompt")
    add("--stop", action="append", metavar="TEXT", help="end an answer there; may be repeated")
    add("--raw", action="store_true", help="continue the text as it is, with no chat template")
    add("--json", action="store_true", help="print one JSON object a line for each prompt")
    add("--max-tokens", type=_count, default=256, metavar="N", help="an answer (default: 256)")
    add("--batch-size", type=_count, default=16, metavar="N", help="prompts at once (default: 16)")
    add("--quantize", choices=["int8", "int4"], help="store the weights in 8 or 4 bits")
    add(
        "--activations",
        choices=["bfloat16", "int8"],
        help="round what the weights multiply; int8 needs --quantize (default: float32)",
    )
    add("--device", default="cpu", help="cpu (the default), cuda, or such as cuda:1")
    add = command.add_argument_group("sampling").add_argument
    add("--temperature", type=float, metavar="T", help="default: 0, which is greedy")
    add("--top-k", type=_count, metavar="K", help="keep the K likeliest tokens")
    add("--top-p", type=float, default=1.0, metavar="P", help="keep the likeliest that sum to P")
    add("--repetition-penalty", type=float, metavar="R", help="default: the model's; 1 is none")
    add("--seed", type=int, metavar="N", help="make sampling repeatable")
