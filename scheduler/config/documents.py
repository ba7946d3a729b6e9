"""From a configuration file to its documents."""

from pathlib import Path
from typing import IO, Final

from scheduler.config.errors import ConfigError
from scheduler.model.files.documents import DocumentError, Rules, load_documents

_RULES: Final = Rules(most_bytes=1 << 20, most_values=100_000)  # what a ConfigMap holds


def read_documents(source: Path | IO[bytes]) -> list[object]:
    """Returns the documents that are not empty. Raises `ConfigError`."""
    try:
        return [each.value for each in load_documents(source, _RULES)]
    except DocumentError as error:
        is_star = "scanning an alias" in str(error)
        hint = '; to mean every plugin, write "*" in quotes' if is_star else ""
        raise ConfigError("", f"{error}{hint}") from None
