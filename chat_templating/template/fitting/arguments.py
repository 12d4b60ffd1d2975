"""A call's arguments as an object or as JSON text, whichever the template reads."""

import json
from typing import Any

from chat_templating.engine import to_json
from chat_templating.errors import ChatTemplateError
from chat_templating.template.profile import Profile


def fit_arguments(arguments: Any, profile: Profile, path: str) -> Any:
    """Text that the template reads stays as it is, unless it spells characters as escapes, which is encoding twice."""
    if type(arguments) is str:
        reads_text = str in profile.arguments_as
        if reads_text and "\\u" not in arguments:
            return arguments
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError) as error:
            if reads_text:
                return arguments
            raise ChatTemplateError(
                f"{path}: the text of its arguments is not valid JSON ({error}), "
                "and this template needs the arguments as an object."
            ) from None
    return arguments if dict in profile.arguments_as else to_json(arguments)
