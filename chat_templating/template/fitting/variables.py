"""A call's variables as the template reads them."""

from typing import Any

from chat_templating.template.profile import Profile
from chat_templating.template.profile.switches import THINKING_SWITCH

_BOOLEANS = {"true": True, "false": False}


def fit_switches(variables: dict[str, Any], profile: Profile) -> dict[str, Any]:
    """As text, "false" would count as true. And a thinking switch of another name would be left at its default."""
    fitted = dict(variables)
    for name, value in variables.items():
        word = value.strip().lower() if type(value) is str and len(value) < 8 else ""
        if word in _BOOLEANS and not (name in profile.variables and profile.switches.takes_as_text(name, value)):
            fitted[name] = _BOOLEANS[word]
    if fitted.get(THINKING_SWITCH) is not None and (switch := profile.switches.thinking):
        name, value_for_on = switch
        fitted.setdefault(name, bool(fitted[THINKING_SWITCH]) == value_for_on)
    return fitted
