"""The input beside the messages: tools and documents."""

from collections.abc import Sequence
from typing import Any

from chat_templating.engine import frozen
from chat_templating.errors import DroppedInputError
from chat_templating.messages import Tool, as_list, read_tools
from chat_templating.template.checks.control import Exposure
from chat_templating.template.checks.dropped import WAYS_OUT
from chat_templating.template.checks.proof import NeededExtras
from chat_templating.template.fitting.documents import fit_documents, main_texts
from chat_templating.template.fitting.schemas import SchemaFitter
from chat_templating.template.settings import Settings

# The byte that starts a float in MessagePack. Where it is absent, so are floats.
_FLOAT = 0xCB


class ToolsAndDocuments:
    tools: Sequence[Tool] = ()
    has_stand_ins = False
    exposure = Exposure.NONE

    def __init__(self) -> None:
        # `tools` and `documents` as the template reads them, if there are any.
        self.variables: dict[str, Any] = {}
        self.needed = NeededExtras()

    def add_tools(self, settings: Settings, tools: Any, path: str, serialized: bytes | None) -> None:
        """`serialized` is `serialize(tools)`."""
        self.tools = read_tools(tools, path, serialized)
        if not self.tools:
            return
        fitter, has_floats = SchemaFitter(settings.profile), serialized is None or _FLOAT in serialized
        fitted = self.variables["tools"] = [frozen(fitter.fit(tool), has_floats) for tool in self.tools]
        self.needed.values += fitted
        self.needed.values += fitter.needed
        self.has_stand_ins = fitter.has_stand_ins
        # Serialized tools hold their text as it is, so one look there mostly saves the walk.
        if not serialized or settings.guard.may_concern(serialized):
            self.exposure = max(self.exposure, settings.guard.exposure_of(fitted))

    def add_documents(self, settings: Settings, documents: Any) -> None:
        if not (documents := as_list(documents, "documents")):
            return
        if "documents" not in settings.template.variables and not settings.options.allow_dropped:
            raise DroppedInputError(f"The template reads no documents, so it leaves out documents[0]. {WAYS_OUT}")
        fitted = self.variables["documents"] = fit_documents(documents)
        self.needed.values += [text for document in fitted for text in main_texts(document)]
        self.exposure = max(self.exposure, settings.guard.exposure_of(fitted))
