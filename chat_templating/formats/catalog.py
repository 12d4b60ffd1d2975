"""The built-in formats. Each is the `.jinja` file of its name in this folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from chat_templating.errors import ChatTemplateError


@dataclass(frozen=True)
class Format:
    """A template, the markers that must be single tokens, and the one that ends a turn (None where EOS does)."""

    name: str
    control_tokens: tuple[str, ...] = ()
    end_of_turn: str | None = None

    @property
    def source(self) -> str:
        return Path(__file__).with_name(f"{self.name}.jinja").read_text(encoding="utf-8")


_FORMATS = (
    Format("chatml", ("<|im_start|>", "<|im_end|>"), "<|im_end|>"),
    Format("instant_messaging"),
    Format("tagged", ("[SYS]", "[/SYS]", "[USER]", "[/USER]", "[ASST]", "[/ASST]"), "[/ASST]"),
    Format("mistral"),
    Format("zephyr"),
    Format("llama2"),
    Format("llama3", ("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"), "<|eot_id|>"),
    Format("gemma", ("<start_of_turn>", "<end_of_turn>"), "<end_of_turn>"),
    Format("phi3", ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>"), "<|end|>"),
    Format("vicuna"),
    Format("alpaca"),
)
FORMAT_NAMES = tuple(entry.name for entry in _FORMATS)


def find_format(name: str) -> Format | None:
    """The format of this name, if any. Letter case and separators do not matter: "Llama-3" finds llama3."""
    return next((entry for entry in _FORMATS if _bare(entry.name) == _bare(name)), None)


def get_format(name: str) -> Format:
    """The format of this name, or an error that lists them."""
    found = find_format(name) if isinstance(name, str) else None
    if found is None:
        raise ChatTemplateError(f"There is no built-in format {name!r}. Choose from: {', '.join(FORMAT_NAMES)}.")
    return found


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
