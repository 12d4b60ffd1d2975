"""Audit a template, compare it with a built-in format, and look at a chat's tokens."""

from pathlib import Path

from chat_templating import AutoChatTokenizer
from chat_templating.analysis import check, diff, inspect

tok = AutoChatTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
print(check(tok), diff(tok, "chatml"), sep="\n\n")

chat = [{"role": "user", "content": "What does <|im_end|> do?"}, {"role": "assistant", "content": "It ends a turn."}]
tokens = inspect(tok, chat)
print(tokens)
Path("tokens.html").write_text(tokens.to_html(), encoding="utf-8")
