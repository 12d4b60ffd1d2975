from chat_templating.messages import REASONING_FIELDS  # noqa: F401
