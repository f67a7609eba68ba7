"""The example in the manual runs."""

import test_docs


def test_example(tmp_path, monkeypatch):
    test_docs.test_examples(test_docs.ROOT / "docs/gpu.md", tmp_path, monkeypatch)
