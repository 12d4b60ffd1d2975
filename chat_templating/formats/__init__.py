"""Built-in chat formats, and giving one to a base model."""

from chat_templating.formats.catalog import FORMAT_NAMES, Format, find_format, get_format
from chat_templating.formats.install import use_format

__all__ = ["FORMAT_NAMES", "Format", "find_format", "get_format", "use_format"]
