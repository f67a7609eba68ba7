"""Fetches files from the Hugging Face Hub, and tells an absent one from one out of reach."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants, errors


class UnreachableError(Exception):
    """The file is not cached, and the Hub could not be asked whether the model has it."""


def fetch(model: str, file: str) -> Path | None:
    """None if the model has no such file."""
    try:
        return Path(huggingface_hub.hf_hub_download(model, file))
    except errors.GatedRepoError as error:
        raise ValueError(f"{model}: access is gated; accept its terms and set HF_TOKEN") from error
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        message = f"{model}: no such folder, and no such model on the Hugging Face Hub"
        raise ValueError(message) from error
    except errors.LocalEntryNotFoundError as error:
        # A mirror's 404 lacks the headers by which the library knows the Hub's own.
        response = getattr(error.__cause__, "response", None)
        if getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND:
            with suppress(OSError):
                if note := _note_of_absence(model, file):
                    note.parent.mkdir(parents=True, exist_ok=True)
                    note.touch()
            return None
        if _is_known_to_lack(model, file):
            return None
        raise UnreachableError from error
    except errors.EntryNotFoundError:
        return None


def _note_of_absence(model: str, file: str) -> Path | None:
    """Where a mirror's 404 is kept for offline runs, apart from what other libraries read."""
    config = huggingface_hub.try_to_load_from_cache(model, "config.json")
    if not isinstance(config, str):
        return None
    commit = Path(config).parent.name
    return Path(constants.HF_ASSETS_CACHE, "tilestitch", "absent", commit, quote(file, safe=""))


def _is_known_to_lack(model: str, file: str) -> bool:
    """The cache notes each file that the Hub denied, and the list of a whole download's files."""
    if huggingface_hub.try_to_load_from_cache(model, file) is huggingface_hub._CACHED_NO_EXIST:
        return True
    if (note := _note_of_absence(model, file)) and note.is_file():
        return True
    if hasattr(huggingface_hub, "get_cached_repo_tree"):  # Older releases keep no such list.
        with suppress(errors.CachedRepoTreeNotFoundError):
            return all(entry.path != file for entry in huggingface_hub.get_cached_repo_tree(model))
    return False
