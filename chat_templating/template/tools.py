from typing import Any

from chat_templating.messages import function_of, read_tools  # noqa: F401
from chat_templating.messages.tools import serialize  # noqa: F401


def adapt_tools(tools: Any, *_: Any) -> list[Any]:
    return [tool.schema for tool in read_tools(tools)]
