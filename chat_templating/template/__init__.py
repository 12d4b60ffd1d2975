"""`ChatTemplate`: a template's profile, adapting messages to it, checks, prefill and masks."""

from chat_templating.template.chat_template import ChatTemplate
from chat_templating.template.frame import Frame
from chat_templating.template.spans import Origin, Rendering, Span

__all__ = ["ChatTemplate", "Frame", "Origin", "Rendering", "Span"]
