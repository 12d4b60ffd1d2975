"""Keeping a `response_template` that we derived in step with the chat template that it was derived from."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from chat_templating import compat
from chat_templating.storage.holders import Holder, templates_held_by, tokenizer_of
from chat_templating.template.selection import Templates

RESPONSE_KEY = "response_template"
# Holds a hash of each of the two. The second tells ours from one that somebody has written or edited since.
_DERIVED_KEY = "response_template_derived_from"

ResponseTemplate = dict[str, Any]


def settings_for(config: Mapping[str, Any], templates: Templates, derived: ResponseTemplate | None) -> dict[str, Any]:
    """The keys that change in a tokenizer's `config` when it gets `templates`. None removes a key."""
    if derived is not None:
        record = {"chat_template": _hash_of_templates(templates), RESPONSE_KEY: _hash(derived)}
        return {RESPONSE_KEY: derived, _DERIVED_KEY: record}
    if is_derived(config) and config[_DERIVED_KEY].get("chat_template") != _hash_of_templates(templates):
        return {RESPONSE_KEY: None, _DERIVED_KEY: None}
    return {}


def is_derived(config: Mapping[str, Any]) -> bool:
    """Whether the config's response template is one that we stored."""
    record = config.get(_DERIVED_KEY)
    return isinstance(record, dict) and record.get(RESPONSE_KEY) == _hash(config.get(RESPONSE_KEY))


def drop_stale_response_template(holder: Holder) -> None:
    """Take from a tokenizer a response template that we derived from a chat template which it no longer has."""
    tokenizer = tokenizer_of(holder)
    settings = tokenizer.init_kwargs
    if _DERIVED_KEY not in settings:
        return
    config = settings | {RESPONSE_KEY: compat.response_template_of(tokenizer)}
    if stale := settings_for(config, templates_held_by(holder), None):
        tokenizer.init_kwargs = {key: value for key, value in settings.items() if key not in stale}
        setattr(tokenizer, RESPONSE_KEY, None)


def _hash_of_templates(templates: Templates) -> str:
    # Jinja ignores one final newline, which editors add to files.
    return _hash({name: source.removesuffix("\n") for name, source in templates.items()})


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
