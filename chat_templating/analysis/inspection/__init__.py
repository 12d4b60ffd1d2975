"""`inspect`: a prompt token by token, with where each came from and whether it is learned."""

from chat_templating.analysis.inspection.inspecting import inspect, inspect_row
from chat_templating.analysis.inspection.result import Inspection
from chat_templating.analysis.inspection.tokens import Token

__all__ = ["Inspection", "Token", "inspect", "inspect_row"]
