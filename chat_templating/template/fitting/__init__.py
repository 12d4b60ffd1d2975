"""Messages and tools in the order and the shapes that a template reads. Knows the template, and no dialect."""

from chat_templating.template.fitting.fitted_chat import FittedChat, SourceText
from chat_templating.template.fitting.fitter import Fitter
from chat_templating.template.fitting.rearranging import Rearrangement, needs

__all__ = ["FittedChat", "Fitter", "Rearrangement", "SourceText", "needs"]
