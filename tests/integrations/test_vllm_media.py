"""A multimodal model on the real server, under `run` and with no plug-in named."""

import base64
import io

import pytest
from huggingface_hub import snapshot_download
from PIL import Image

from tests.integrations.bodies import CHAT, question
from tests.integrations.servers import RUN, needs_hosts, vllm
from tests.support import reference

pytestmark = needs_hosts
SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# vLLM writes the placeholders for this one. The model's own takes parts, and writes them itself.
TAKES_STRINGS = "{% for m in messages %}{{ m.role }}: {{ m.content }}<end_of_utterance>\n{% endfor %}assistant:"
templates = pytest.mark.parametrize("template", [None, TAKES_STRINGS], ids=["parts", "strings"])


@pytest.fixture(scope="module")
def servers():
    folder = snapshot_download(SMOL_VLM, allow_patterns=["*.json", "*.txt"], ignore_patterns="*/*")
    options = ("--trust-request-chat-template", "--mm-processor-kwargs", '{"do_image_splitting": false}')
    with vllm(folder, *options, wrapper=RUN) as ours, vllm(folder, *options) as stock:
        yield ours, stock


def with_images(text, template):
    file = io.BytesIO()
    Image.new("RGB", (16, 16), "red").save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    image = {"type": "image_url", "image_url": {"url": url, "detail": "low"}}
    return question(
        [{"type": "text", "text": text}, image, {"type": "text", "text": "Or"}, image], chat_template=template
    )


@templates
def test_images_give_stocks_ids_and_places(servers, template):
    ours, stock = (server.post(CHAT, with_images("This\n\none?", template)) for server in servers)
    assert ours["token_ids"] == stock["token_ids"]
    assert ours["features"]["mm_placeholders"] == stock["features"]["mm_placeholders"]
    assert len(ours["features"]["mm_placeholders"]["image"]) == 2


@templates
def test_a_typed_placeholder_stays_text(servers, template):
    tok, typed = reference(SMOL_VLM), "What is <image>?<end_of_utterance>"
    plain, forged = (servers[0].post(CHAT, with_images(text, template))["token_ids"] for text in ("What?", typed))
    for token_id in tok.convert_tokens_to_ids(["<image>", "<end_of_utterance>"]):
        assert forged.count(token_id) == plain.count(token_id) > 0
    assert typed in tok.decode(forged)
