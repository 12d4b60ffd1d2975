"""The vLLM plug-in: a tokenizer mode, a tool-call parser and a reasoning parser, each named `chat_templating`."""

from chat_templating.integrations.auto import is_installed

NAME = "chat_templating"


def register() -> None:
    """vLLM calls this in each of its processes. It imports the modules below only if an option names them."""
    from vllm.reasoning import ReasoningParserManager
    from vllm.renderers.registry import RENDERER_REGISTRY
    from vllm.tokenizers import TokenizerRegistry
    from vllm.tool_parsers import ToolParserManager

    renderer = (f"{__name__}.renderer", "ChatRenderer")
    TokenizerRegistry.register(NAME, f"{__name__}.tokenizer", "TokenizerMode")
    RENDERER_REGISTRY.register(NAME, *renderer)
    ToolParserManager.register_lazy_module(NAME, f"{__name__}.tool_parser", "DerivedToolParser")
    ReasoningParserManager.register_lazy_module(NAME, f"{__name__}.reasoning_parser", "DerivedReasoningParser")
    if is_installed():
        # The default mode now loads our tokenizer, which would escape the placeholders of vLLM's own renderer.
        RENDERER_REGISTRY.renderers["hf"] = renderer
