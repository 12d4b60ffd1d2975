"""From a request's `chat_template_kwargs` to a call of our tokenizer that they cannot weaken."""

from vllm.config import ModelConfig
from vllm.exceptions import VLLMValidationError
from vllm.renderers.hf import resolve_chat_template, safe_apply_chat_template
from vllm.renderers.params import ChatParams

from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.template.profile.switches import THINKING_SWITCH
from chat_templating.tokenizer import ChatTemplateMixin

# vLLM sets the first four from the request, and a locked tokenizer refuses to weaken the rest.
_ARGUMENTS = frozenset(
    {"tools", "documents", "add_generation_prompt", "continue_final_message"}
    | {"allow_dropped", "sanitize_control_tokens", "rearrange"}
)


def render_text(
    tokenizer: ChatTemplateMixin, model_config: ModelConfig, conversation: list[Json], params: ChatParams
) -> str:
    given = params.get_apply_chat_template_kwargs()
    # vLLM has already refused a client's template, unless the server trusts those.
    source = resolve_chat_template(tokenizer, given.get("chat_template"), given.get("tools"), model_config=model_config)
    try:
        read = codec_for(tokenizer, source).template.variables if source else frozenset()
    except ChatTemplateError as error:
        raise VLLMValidationError(str(error), parameter="chat_template") from error
    arguments = {name: value for name, value in given.items() if name in _ARGUMENTS}
    # Like vLLM, pass over what the template does not read. In a mapping of their own, variables cannot be arguments.
    variables = {
        name: value
        for name, value in given.items()
        if name not in arguments and (name in read or name == THINKING_SWITCH)
    }
    text = safe_apply_chat_template(
        model_config,
        tokenizer,
        conversation,
        chat_template=source,
        tokenize=False,
        chat_template_kwargs=variables,
        **arguments,
    )
    # As a plain string it may be truncated, which vLLM does to find an overflow and where a request asks for it.
    return str.__str__(text)
