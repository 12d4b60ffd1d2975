"""vLLM takes a long time to start, so the tests share these servers."""

import pytest

from chat_templating import AutoChatTokenizer
from tests.integrations.servers import MODE, REASONING_PARSER, TOOL_PARSER, model_folder, vllm
from tests.support import CORPUS


@pytest.fixture(scope="package")
def stock_qwen3(tmp_path_factory):
    """With no plug-in named. Its parsers are vLLM's own, which read a stored response template."""
    folder = model_folder(tmp_path_factory.mktemp("stock"), "qwen3")
    AutoChatTokenizer.from_pretrained(folder).save_chat_template(folder, response_template=True)
    with vllm(folder, "--enable-auto-tool-choice", "--tool-call-parser", "hf", "--reasoning-parser", "hf") as server:
        yield server


@pytest.fixture(scope="package")
def qwen3(tmp_path_factory):
    with vllm(
        model_folder(tmp_path_factory.mktemp("qwen3"), "qwen3"), *MODE, *TOOL_PARSER, *REASONING_PARSER
    ) as server:
        yield server


@pytest.fixture(scope="package")
def qwen3_coder(tmp_path_factory):
    """Its template comes from the command line."""
    template = ("--chat-template", CORPUS / "templates" / "qwen3_coder.jinja")
    with vllm(model_folder(tmp_path_factory.mktemp("coder"), "qwen3"), *MODE, *TOOL_PARSER, *template) as server:
        yield server


@pytest.fixture(scope="package")
def llama3_1(tmp_path_factory):
    """The tool parser alone."""
    with vllm(model_folder(tmp_path_factory.mktemp("llama"), "llama3_1"), *TOOL_PARSER) as server:
        yield server


@pytest.fixture(scope="package")
def gemma4(tmp_path_factory):
    folder = model_folder(tmp_path_factory.mktemp("gemma"), "gemma4")
    with vllm(folder, *MODE, *TOOL_PARSER, *REASONING_PARSER) as server:
        yield server


@pytest.fixture(scope="package")
def open_thinker(tmp_path_factory):
    """The reasoning parser alone, for a template whose prompt opens the reasoning."""
    with vllm(model_folder(tmp_path_factory.mktemp("think"), "qwen3", "qwen3_5_think"), *REASONING_PARSER) as server:
        yield server
