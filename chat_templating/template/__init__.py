"""`ChatTemplate`: a template's profile, adapting messages to it, checks, prefill and masks."""

from chat_templating.template.chat_template import ChatTemplate
from chat_templating.template.options import RenderOptions
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.renderer import Renderer
from chat_templating.template.spans import Origin, Rendering, Span

__all__ = ["ChatTemplate", "Origin", "RenderOptions", "Renderer", "Rendering", "Span", "TurnFormat"]
