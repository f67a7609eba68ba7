"""Hugging Face models written in the language of `tilestitch.jit`: `llama` and `bert`."""
