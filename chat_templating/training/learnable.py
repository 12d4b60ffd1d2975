"""What a chat may hold in a request, but not in training data for a tokenizer."""

from dataclasses import replace
from itertools import pairwise

from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.messages import MEDIA, Message, Part
from chat_templating.template.profile import Profile
from chat_templating.training.markup import THINK

_MEDIA_WAYS_OUT = (
    "which token ids alone cannot hold. Train on it with a processor and `ChatCollator`, "
    "or use --allow-dropped to train on the text alone."
)


def check_turns(messages: list[Message], profile: Profile) -> None:
    for at, message in enumerate(messages):
        if message.role == "assistant":
            # A template may read the reply from a key of its own.
            if message.content is None and not message.calls and profile.names.isdisjoint(message.labels or ()):
                raise ChatTemplateError(
                    f"{message.path} is a reply whose content is null, which would teach the model to say nothing."
                )
        elif message.role != "user" and not profile.knows_role(message.role):
            raise ChatTemplateError(
                f"{message.path} has the speaker {message.role!r}, which the template does not know. "
                f"Say who that is, as in `--role {message.role}={_likely_speaker(messages[:at])}`."
            )


def _likely_speaker(before: list[Message]) -> str:
    if before and before[-1].calls:
        return "tool"
    return "assistant" if before and before[-1].role in ("user", "tool") else "user"


def advice_on_stray_result(messages: list[Message]) -> str:
    """Empty unless a result follows no call. Some templates have no way to write one."""
    for before, message in pairwise(messages):
        if message.role == "tool" and before.role != "tool" and not before.calls:
            return (
                f"\n{message.path} is a result that follows no call. Where the data writes its calls as plain text, "
                f"make the results the user's turns with `--role {message.role_as_given or 'tool'}=user`."
            )
    return ""


def media_error(what: str) -> DroppedInputError:
    return DroppedInputError(f"{what}, {_MEDIA_WAYS_OUT}")


def first_medium(messages: list[Message]) -> Part | None:
    parts = (part for message in messages if isinstance(message.content, list) for part in message.content)
    return next((part for part in parts if part.kind in MEDIA), None)


def without_media(message: Message) -> Message:
    """A template for images would write a placeholder for each, with no pixels behind it."""
    if not isinstance(message.content, list):
        return message
    return replace(message, content=[part for part in message.content if part.kind not in MEDIA] or "")


def with_only_last_reply(messages: list[Message]) -> list[Message]:
    replies = [message for message in messages if message.role == "assistant"]
    return [
        replace(message, weight=0) if message.role == "assistant" and message is not replies[-1] else message
        for message in messages
    ]


def without_reasoning(message: Message) -> Message:
    return replace(message, reasoning=None)


def has_reasoning_to_learn(message: Message) -> bool:
    return bool(message.reasoning and message.weight and message.reasoning.strip())


def no_format_error(message: Message) -> DroppedInputError:
    return DroppedInputError(
        f"The template has no format for reasoning, so it would leave out {message.reasoning_path or message.path}. "
        f"Use --inline-reasoning to learn it as a {THINK[0]} block of text, "
        "or --allow-dropped to learn the answer alone."
    )


def with_reasoning_inline(message: Message) -> Message:
    if not message.reasoning or not message.reasoning.strip():
        return message
    block = f"{THINK[0]}\n{message.reasoning.strip()}\n{THINK[1]}\n\n"
    content = message.content
    if isinstance(content, list):
        content = [Part("text", message.reasoning_path or message.path, block), *content]
    elif content is None or isinstance(content, str):
        content = block + content if content else block.rstrip()
    else:
        raise ChatTemplateError(f"{message.path}.content must be text, to follow its reasoning.")
    return replace(message, content=content, reasoning=None)
