"""Reading the pickles of release 0.1, in which a pickle was the only way to store a conversation's sampled ids.

They name that release's private classes, so importing this module gives each of those names something to load into.
"""

import sys
from collections import namedtuple
from importlib import import_module
from types import ModuleType, SimpleNamespace

from chat_templating.conversation.state import SavedSample
from chat_templating.messages import Json


class _Text(str):
    """A prompt, with attributes that are not needed."""


_Sample = namedtuple("_Sample", "message shared new reply")
_Unneeded = namedtuple("_Unneeded", "first second third fourth")

_OLD_NAMES: dict[str, dict[str, type]] = {
    "samples": {"_Sample": _Sample},
    "stopping": {"Reply": _Unneeded},
    "appended": {"_Fixed": _Unneeded, "AppendedPrompt": SimpleNamespace},
}
for _module, _names in _OLD_NAMES.items():
    vars(import_module(f"{__package__}.{_module}")).update(_names)
_texts = sys.modules.setdefault("chat_templating.template.control", ModuleType("chat_templating.template.control"))
vars(_texts).update(PromptText=_Text, OpenPromptText=_Text)


def arguments_of(attributes: Json) -> Json:
    """Those of `Conversation`, apart from its messages."""
    return {
        **{name: attributes[name] for name in ("tokenizer", "model", "tools", "max_length")},
        "keep_history": attributes["_keep_history"],
        "chat_template": attributes["_source"],
        **attributes["_options"],
    }


def samples_of(attributes: Json) -> list[SavedSample]:
    positions = {id(message): index for index, message in enumerate(attributes["messages"])}
    return [
        SavedSample(positions.get(id(message)), shared, new, opening=0, sampled=reply, logprobs=None)
        for message, shared, new, reply in vars(attributes["_log"])["_samples"]
    ]
