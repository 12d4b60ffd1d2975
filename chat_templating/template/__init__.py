"""`ChatTemplate`: a template's profile, fitting messages to it, checks, prefill and masks."""

from typing import TYPE_CHECKING

from chat_templating.lazy import load_on_use

if TYPE_CHECKING:
    from chat_templating.template.chat_template import ChatTemplate
    from chat_templating.template.options import RenderOptions
    from chat_templating.template.profile import TurnFormat
    from chat_templating.template.renderer import Renderer
    from chat_templating.template.spans import Origin, Rendering, Span

# Those who only choose among stored templates do not import the compiler.
_HOMES = {
    "ChatTemplate": "chat_template",
    "Origin": "spans",
    "RenderOptions": "options",
    "Renderer": "renderer",
    "Rendering": "spans",
    "Span": "spans",
    "TurnFormat": "profile",
}

__all__ = ["ChatTemplate", "Origin", "RenderOptions", "Renderer", "Rendering", "Span", "TurnFormat"]
__getattr__ = load_on_use(__name__, _HOMES)
