"""Any input to one typed form. Knows dialects, and no template."""

from chat_templating.messages.items import is_message
from chat_templating.messages.model import MEDIA, REASONING_FIELDS, Call, Data, Json, Message, Part, Tool, function_of
from chat_templating.messages.reader import read_messages
from chat_templating.messages.request import BODY_KEYS, ChatRequest, as_list, is_batch, open_request
from chat_templating.messages.roles import STANDARD_ROLES, assistant_spoke_last, standard_role
from chat_templating.messages.tools import read_tools
from chat_templating.messages.writer import to_dict

__all__ = [
    "BODY_KEYS",
    "MEDIA",
    "REASONING_FIELDS",
    "STANDARD_ROLES",
    "Call",
    "ChatRequest",
    "Data",
    "Json",
    "Message",
    "Part",
    "Tool",
    "as_list",
    "assistant_spoke_last",
    "function_of",
    "is_batch",
    "is_message",
    "open_request",
    "read_messages",
    "read_tools",
    "standard_role",
    "to_dict",
]
