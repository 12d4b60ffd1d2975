"""Rules about a template and the processor that it is stored with."""

from collections.abc import Iterator

from chat_templating.analysis.audit.findings import Example, Finding
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.errors import ChatTemplateError, DroppedInputError, LimitError, MissingExtraError


def placeholders(model_format: ModelFormat) -> Iterator[Finding]:
    """Each medium that the processor takes must reach the model through the template."""
    if model_format.processor is None:
        return
    from chat_templating.analysis.media_samples import expanded_sample, media_taken, sample_chat
    from chat_templating.multimodal.adapter import adapter_for

    for kind in media_taken(model_format):
        example = Example.of(model_format, sample_chat(kind))
        placeholder = adapter_for(model_format.processor).placeholders.get(kind)
        fix = f"Write {placeholder or 'the placeholder'} once for each part of the type {kind!r}."
        try:
            expanded = expanded_sample(model_format, kind)
        except (LimitError, MissingExtraError):
            raise
        except DroppedInputError:
            message = f"The processor takes {kind}, but the template has no place for it."
            yield Finding("dropped-media", "error", message, example, "The model never sees it.", fix)
            continue
        except ChatTemplateError as error:
            reason = str(error).partition("\n")[0]
        else:
            if placeholder is None or placeholder in expanded.row.text:
                if placeholder is None or model_format.is_one_token(placeholder):
                    continue
                reason, fix = f"{placeholder} is not one token.", f"Add {placeholder} to the vocabulary."
            else:
                reason = f"The prompt has no {placeholder}."
        message = f"The template and the processor do not fit for {kind}: {reason}"
        yield Finding("media-placeholder", "error", message, example, "Such chats fail.", fix)
