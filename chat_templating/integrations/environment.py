"""The settings of `chat-templating run` and of the vLLM plug-in, which reach each process through its environment."""

import os
from typing import NamedTuple

from chat_templating.errors import ChatTemplateError


class _Switch(NamedTuple):
    variable: str
    setting: str
    # The setting's value where the variable is off.
    default: bool


_SWITCHES = (
    _Switch("CHAT_TEMPLATING_UNLOCKED", "locked", True),
    _Switch("CHAT_TEMPLATING_ALLOW_DROPPED", "allow_dropped", False),
    _Switch("CHAT_TEMPLATING_NO_REARRANGE", "rearrange", True),
)
_IS_ON = {"1": True, "true": True, "0": False, "false": False, "": False}


def settings_in_environment() -> dict[str, bool]:
    settings = {}
    for variable, setting, default in _SWITCHES:
        value = os.environ.get(variable, "")
        if value.lower() not in _IS_ON:
            raise ChatTemplateError(f"{variable} must be 1 or 0, not {value!r}.")
        settings[setting] = not default if _IS_ON[value.lower()] else default
    return settings


def as_environment(**settings: bool) -> dict[str, str]:
    """It sets every variable, so that none is inherited."""
    return {variable: "0" if settings[setting] == default else "1" for variable, setting, default in _SWITCHES}
