"""The `tilestitch` command, as a user calls it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from checkpoints import write_bert, write_llama

from tilestitch.cli import main
from tilestitch.models import llama
from tilestitch.models.bert import Bert
from tilestitch.models.llama import Llama


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, write in [("llama", write_llama), ("bert", write_bert)]:
        Path(name).mkdir()
        write(Path(name))


def run(capsys, line):
    assert main(shlex.split(line)) == 0
    return capsys.readouterr()


def without_extras(*args):
    hide = "import sys; sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))"
    code = f"{hide}; from tilestitch.cli import main; sys.exit(main())"
    hidden = "huggingface_hub jinja2 safetensors tokenizers torch"
    return subprocess.run(
        [sys.executable, "-c", code, hidden, *args], capture_output=True, text=True
    )


def test_generate_answers_each_prompt_in_order(capsys):
    Path("prompts.txt").write_bytes("\ufeffcafé\r\n\r\n[red]two\r\n".encode())
    line = "generate --model llama --max-tokens 6 --prompts-file prompts.txt first"
    out, err = run(capsys, f"{line} --json")
    answers = [json.loads(row) for row in out.splitlines()]
    assert [answer["prompt"] for answer in answers] == ["first", "café", "[red]two"]
    assert re.search(r"18 generated in .* tokens/s", err)
    model = Llama("llama")
    for answer in answers:
        alone = model.generate([model.encode(answer["prompt"])], max_tokens=6)
        assert answer["tokens"] == [token.id for token in alone]
    # A stream holds back bytes that are not yet a character.
    texts = (f"> {a['prompt']}\n{a['text'].rstrip(chr(0xFFFD))}\n" for a in answers)
    assert run(capsys, line).out == "\n".join(texts)


def test_generate_takes_conversations_and_a_system_prompt(capsys):
    talk = [{"role": role, "content": "é"} for role in ("user", "assistant", "user")]
    Path("talks").write_text(f"{json.dumps(talk, indent=2)}\n{json.dumps({'messages': talk[:1]})}")
    line = "generate --model llama --max-tokens 4 --messages-file talks --system 'Be brief' hi"
    answers = [json.loads(row) for row in run(capsys, f"{line} --json").out.splitlines()]
    assert [answer["prompt"] for answer in answers] == ["hi", talk, talk[:1]]
    model = Llama("llama")
    prompts = [model.encode(answer["prompt"], system="Be brief") for answer in answers]
    for answer, prompt in zip(answers, prompts, strict=True):
        assert answer["tokens"] == [token.id for token in model.generate([prompt], max_tokens=4)]
    out, err = run(capsys, line)
    assert out.count("> é\n") == 2
    assert err.startswith(f"{sum(map(len, prompts))} prompt tokens")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"role": "user", "content": "a"}', "conversation 1 should be an array of messages"),
        ('[{"role": "user", "content": "a"}] []', "conversation 2: there is no message"),
        ('[{"role": "user", "content": ["a"]}]', 'message 1 needs a "content" that is a string'),
        ('[{"role": "user", "content": "\\ud800"}]', "conversation 1 is not UTF-8"),
        ('[{"role": "system", "content": "a"}]', "have a system prompt already"),
    ],
)
def test_a_bad_conversation_is_named(capsys, text, message):
    Path("talks").write_text(text)
    assert main(shlex.split("generate --model llama --system s --messages-file talks")) == 1
    assert message in capsys.readouterr().err


def test_generate_prints_nothing_from_a_stop_string_on(capsys, monkeypatch):
    ids = Llama("llama").encode("a <b> c <é> d", raw=True)[1:]
    line = f"generate --model llama --max-tokens {len(ids)} --stop '<é>' --stop absent hi"

    def printed(options):
        script = iter(ids)
        monkeypatch.setattr(llama, "choose", lambda *_: next(script))
        return run(capsys, f"{line} {options}").out

    assert printed("") == "a <b> c \n"
    assert printed("--max-tokens 3") == "a <\n"  # What was held back is not lost.
    assert json.loads(printed("--json")) == {"prompt": "hi", "text": "a <b> c ", "tokens": ids[:-2]}


def test_a_prompt_that_is_too_long_does_not_fail_the_others(capsys):
    Path("prompts").write_text(f"{'a' * 700}\none\n{'word ' * 100_000}\ntwo\n")
    line = "generate --model llama --max-tokens 3"
    assert main(shlex.split(f"{line} --prompts-file prompts")) == 1
    out, err = capsys.readouterr()
    assert out == run(capsys, f"{line} one two").out
    assert "error: prompt 1 has 712 tokens" in err
    assert "error: prompt 3 is far too long" in err
    assert main(shlex.split(f"{line} --prompts-file prompts --json")) == 1
    rows = [json.loads(row) for row in capsys.readouterr().out.splitlines()]
    assert [sorted(row) for row in rows] == [["error", "prompt"], ["prompt", "text", "tokens"]] * 2


def test_embed_writes_a_row_for_each_line(capsys):
    Path("texts.txt").write_bytes("\ufeffone\r\n\r\ntwo\u2028halves".encode())
    run(capsys, "embed --model bert texts.txt -o out.npy")
    want = Bert("bert").embed(["one", "", "two\u2028halves"])
    np.testing.assert_array_equal(np.load("out.npy"), want)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generate --model llama", "give a prompt"),
        ("generate --model llama hi ' '", "prompt 2 is empty"),
        ("generate --model llama \udcff", "prompt 1 is not UTF-8"),
        ("generate --model llama --prompts-file absent", "absent: No such file"),
        ("generate --model llama --prompts-file empty", "empty: there is no prompt"),
        ("generate --model llama --temperature nan hi", "temperature must be 0 or more"),
        ("generate --model llama --top-p 0.9 hi", "need a temperature above 0"),
        ("generate --model ./no/such/folder hi", "no such folder"),
        ("generate --model bert hi", "the architecture 'bert' is not supported"),
        ("embed --model bert latin1 -o out.npy", "latin1: byte 0xe9 is not UTF-8"),
        ("embed --model bert utf16 -o out.npy", "utf16: line 1 holds a NUL, as UTF-16 does"),
        ("generate --model llama --prompts-file utf16", "utf16: line 1 holds a NUL"),
        ("generate --model llama --prompts-file huge", "prompt 1 is far too long"),
        ("generate --model llama --stop '' hi", "a stop string cannot be empty"),
        ("generate --model llama --system \udcff hi", "--system is not UTF-8"),
        ("generate --model llama --raw --system s hi", "which --raw omits"),
        ("generate --model llama --messages-file empty", "empty: there is no conversation"),
        ("generate --model llama --messages-file huge", "huge is not valid JSON"),
        ("generate --model llama --messages-file - --prompts-file -", "cannot both be"),
        ("generate --model llama --repetition-penalty 0 hi", "penalty must be above 0"),
        ("embed --model bert empty -o out.npy", "empty: there is no text"),
        ("embed --model bert latin1 -o latin1", "must end in .npy"),
        ("embed --model bert latin1 -o absent/out.npy", "there is no folder absent"),
    ],
)
def test_bad_input_gets_one_line(capsys, line, message):
    Path("empty").touch()
    Path("utf16").write_bytes("one\ntwo\n".encode("utf-16-le"))
    Path("huge").write_text("word " * 100_000)
    Path("latin1").write_bytes("café\n".encode("latin-1"))
    assert main(shlex.split(line)) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.parametrize(
    ("template", "message"), [(None, "--raw"), ("{{ ''.__class__.__mro__ }}", "unsafe")]
)
def test_a_missing_or_unsafe_chat_template_is_refused(capsys, template, message):
    Path("llama/tokenizer_config.json").write_text(json.dumps({"chat_template": template}))
    assert main(["generate", "--model", "llama", "hi"]) == 1
    assert message in capsys.readouterr().err


def test_settings_that_are_not_followed_are_named(capsys):
    settings = {"do_sample": True, "temperature": 0.6, "num_beams": 4, "penalty_alpha": 0}
    Path("llama/generation_config.json").write_text(json.dumps(settings))
    line = "generate --model llama --max-tokens 1 hi"
    beams = "tilestitch: warning: llama: its setting num_beams = 4 is not followed"
    first, second, _ = run(capsys, line).err.splitlines()
    assert first == beams
    assert "asks for sampling (temperature = 0.6), but the default is greedy" in second
    assert run(capsys, f"{line} --temperature 0").err.splitlines()[:-1] == [beams]


def test_a_missing_extra_is_named():
    result = without_extras("generate", "--model", "llama", "hi")
    assert result.returncode == 1
    assert result.stderr.endswith("pip install 'tilestitch[models]'\n")


def test_the_demo_needs_no_extra_and_compiles_each_program_once(tmp_path):
    result = without_extras("demo", "--output", str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Compilations: 1,") == 2
    assert result.stdout.endswith(f"Its HTML report is {tmp_path}/demo.html\n")
    assert "mixture_of_experts" in (tmp_path / "demo.html").read_text()
