"""Data sets to training rows. Importing this loads neither transformers, pyarrow, datasets nor NumPy."""

from typing import TYPE_CHECKING

from chat_templating.lazy import load_on_use
from chat_templating.training.readers.single_chat import read_chat
from chat_templating.training.trl_support import masks_for_trl

if TYPE_CHECKING:
    from chat_templating.training.collator import ChatCollator
    from chat_templating.training.encoder import RowEncoder
    from chat_templating.training.prepared_file import load_prepared, read_record
    from chat_templating.training.previewing import Preview, preview
    from chat_templating.training.run import prepare
    from chat_templating.training.summary import Summary

__all__ = [
    "ChatCollator",
    "Preview",
    "RowEncoder",
    "Summary",
    "load_prepared",
    "masks_for_trl",
    "prepare",
    "preview",
    "read_chat",
    "read_record",
]

_LOADED_ON_USE = {
    "ChatCollator": "collator",
    "Preview": "previewing",
    "RowEncoder": "encoder",
    "Summary": "summary",
    "load_prepared": "prepared_file",
    "prepare": "run",
    "preview": "previewing",
    "read_record": "prepared_file",
}
__getattr__ = load_on_use(__name__, _LOADED_ON_USE)
