"""Messages go into the chat template, and stop strings end an answer."""

import random

import pytest
from checkpoints import END, write_json, write_llama
from test_llama import answers
from tokenizers import Tokenizer, decoders, models

from tilestitch.models import llama
from tilestitch.models._stopping import TextStream
from tilestitch.models.llama import Llama

USER = {"role": "user", "content": "a"}


@pytest.fixture
def model(tmp_path):
    write_llama(tmp_path)
    return Llama(tmp_path)


@pytest.fixture
def saying(monkeypatch):
    """The tokens of an answer, from a model that would say this text if nothing stopped it."""

    def say(model, text, **options):
        ids = model.encode(text, raw=True)[1:]
        script = iter(ids)
        monkeypatch.setattr(llama, "choose", lambda *_: next(script))
        return answers(model, [[1]], max_tokens=len(ids), **options)[0]

    return say


def test_a_system_prompt_goes_first(model):
    def text(prompt):
        return model.decode(model.encode(prompt, system="s"))

    assert text("a") == text([USER]) == "system: suser: a bot:"
    talk = [USER, {"role": "assistant", "content": "b"}, USER]
    assert text(talk) == "system: suser: aassistant: buser: a bot:"
    assert len(talk) == 3


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        (USER, {}, TypeError, "a list of messages, not a dict"),
        ([], {}, ValueError, "no message"),
        ([USER, "b"], {}, ValueError, 'message 2 needs a "role"'),
        ([{"role": "user"}], {}, ValueError, 'message 1 needs a "content"'),
        ([USER | {"role": "system"}], {"system": "s"}, ValueError, "a system prompt already"),
        ([USER], {"raw": True}, ValueError, "need the chat template"),
        ("a", {"raw": True, "system": "s"}, ValueError, "need the chat template"),
    ],
)
def test_a_bad_conversation_is_refused(model, prompt, options, error, message):
    with pytest.raises(error, match=message):
        model.encode(prompt, **options)


@pytest.mark.parametrize(
    ("stop", "generated", "kept"),
    [
        ("é b", "aaab é b", "aaab "),
        (["b c", "aab"], "aaab", "a"),
        (["b", "aab"], "aaab", "a"),
        ("a", "a", ""),
        (["c d"], "aaab é b c", "aaab é b c"),
    ],
)
def test_a_stop_string_ends_the_answer(model, saying, stop, generated, kept):
    ids = saying(model, "aaab é b c", stop=stop)
    assert model.decode(ids) == generated
    assert model.decode(ids, stop=stop) == kept


def test_a_special_token_can_be_a_stop_string(model, saying):
    assert saying(model, "a</s>b", ignore_end=True, stop="</s>")[1:] == [END]


def test_each_answer_stops_on_its_own_text(model, monkeypatch):
    script = iter(model.encode("abbaaab", raw=True)[1:])  # The two answers take turns.
    monkeypatch.setattr(llama, "choose", lambda *_: next(script))
    prompts = [model.encode("a", raw=True)] * 2
    assert list(map(model.decode, answers(model, prompts, stop="ab"))) == ["ab", "baaab"]


def test_the_callers_stop_strings_replace_the_checkpoints(tmp_path, saying):
    write_llama(tmp_path)
    write_json(tmp_path / "generation_config.json", {"stop_strings": ["b"]})
    model = Llama(tmp_path)
    assert [len(saying(model, "abcd", stop=stop)) for stop in (None, "c", ())] == [2, 3, 4]
    assert model.decode(saying(model, "abcd")) == "a"


@pytest.mark.parametrize(("stop", "error"), [("", ValueError), ([3], TypeError)])
def test_a_bad_stop_string_is_refused(model, stop, error):
    with pytest.raises(error, match="a stop string"):
        model.generate([[1]], stop=stop)


def test_a_stream_gives_the_text_before_the_stop_however_tokens_split_it():
    pieces, rng = ["a", "b", "ab", "ba", "aab", "bbab"], random.Random(0)
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    tokenizer.decoder = decoders.Fuse()
    for _ in range(300):
        stop = "".join(rng.choices("ab", k=rng.randint(1, 6)))
        stream, whole, printed = TextStream(tokenizer, [stop]), "", ""
        while len(whole) < 12 and not stream.stopped:
            token = rng.randrange(len(pieces))
            whole += pieces[token]
            printed += stream.add(token)
            assert stream.stopped == (stop in whole)
            assert stop.startswith(stream.held)
        assert printed + stream.held == whole.partition(stop)[0]
