"""From a request's `chat_template_kwargs` to a call of our tokenizer that they cannot weaken."""

from typing import Any

from vllm.config import ModelConfig
from vllm.exceptions import ChatTemplateResolutionError, VLLMValidationError
from vllm.renderers.hf import resolve_chat_template, safe_apply_chat_template
from vllm.renderers.params import ChatParams

from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.integrations.vllm.nulls import hide_nulls, restore_nulls
from chat_templating.messages import Json
from chat_templating.template import ChatTemplate
from chat_templating.template.profile.switches import THINKING_SWITCH
from chat_templating.tokenizer import ChatTemplateMixin

# vLLM sets the first three from the request, and a locked tokenizer refuses to weaken the rest.
_ARGUMENTS = frozenset(
    {"documents", "add_generation_prompt", "continue_final_message"}
    | {"allow_dropped", "sanitize_control_tokens", "rearrange"}
)


def render_text(
    tokenizer: ChatTemplateMixin, model_config: ModelConfig, conversation: list[Json], params: ChatParams
) -> str:
    given = params.get_apply_chat_template_kwargs()
    tools = given.pop("tools", None)
    # vLLM has already refused a client's template, unless the server trusts those.
    source = resolve_chat_template(tokenizer, given.get("chat_template"), tools, model_config=model_config)
    if source is None:
        raise ChatTemplateResolutionError("This checkpoint has no chat template. Name one with --chat-template.")
    try:
        template = codec_for(tokenizer, source, tools).template
    except ChatTemplateError as error:
        raise VLLMValidationError(str(error), parameter="chat_template") from error
    arguments = {name: value for name, value in given.items() if name in _ARGUMENTS}
    # In a mapping of their own, variables cannot become arguments.
    arguments["chat_template_kwargs"] = variables_among(given, template)

    def render(tools: Any) -> str:
        return safe_apply_chat_template(
            model_config, tokenizer, conversation, tools=tools, chat_template=source, tokenize=False, **arguments
        )

    stand_ins = hide_nulls(tools) if isinstance(tools, list) else None
    if stand_ins and template.profile.schemas.prints_json and (text := restore_nulls(render(stand_ins))):
        return text
    # As a plain string it may be truncated, which vLLM does to find an overflow and where a request asks for it.
    return str.__str__(render(tools))


def variables_among(keywords: Json, template: ChatTemplate) -> Json:
    """Like vLLM, pass over what the template does not read."""
    names = (template.variables | {THINKING_SWITCH}) - _ARGUMENTS - {"tools"}
    return {name: value for name, value in keywords.items() if name in names}
