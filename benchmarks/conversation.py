"""Agent chats replayed turn by turn: `prompt_ids()` against transformers' `apply_chat_template` on the whole history.

Each contender has a fresh process, and sees each chat once. Only chats that the template renders whole are used.
"""

import argparse
import time
from typing import Any

from benchmarks.common import in_fresh_process, print_table, read_rows, tokenizer_path

Row = dict[str, Any]
WAYS = {
    "replies added as messages": {"sampled": False, "keep_history": False},
    "replies added as ids": {"sampled": True, "keep_history": False},
    "the same with `keep_history=True`": {"sampled": True, "keep_history": True},
}


def prepare(name: str, count: int | None) -> list[Row]:
    """The chats, each with the ids that a model would have sampled for its replies."""
    from chat_templating import AutoChatTokenizer, ChatTemplateError

    tok = AutoChatTokenizer.from_pretrained(tokenizer_path(name))

    def reply_ids(messages: list[Row], tools: Any) -> list[int]:
        row = tok.apply_chat_template(messages, tools, return_labels=True, train_on="last")
        return [label for label in row["labels"] if label != -100]

    rows = []
    for row in read_rows("agent")[:count]:
        messages, tools = row["messages"], row.get("tools")
        try:
            tok.apply_chat_template(messages, tools, tokenize=False)
            turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
            rows.append({**row, "replies": {index: reply_ids(messages[: index + 1], tools) for index in turns}})
        except ChatTemplateError:
            continue
    return rows


def time_transformers(name: str, rows: list[Row]) -> float:
    from transformers import AutoTokenizer

    tok = AutoTokenizer.from_pretrained(tokenizer_path(name))
    tok.apply_chat_template([{"role": "user", "content": "Warm up."}])
    start = time.perf_counter()
    for row in rows:
        for index in row["replies"]:
            tok.apply_chat_template(row["messages"][:index], row.get("tools"), add_generation_prompt=True)
    return time.perf_counter() - start


def time_ours(name: str, rows: list[Row], way: dict[str, bool]) -> tuple[float, float]:
    """The seconds in `prompt_ids`, and in everything: also starting chats, adding messages and parsing replies."""
    from chat_templating import AutoChatTokenizer
    from chat_templating.encoding import codec_for

    tok = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    codec_for(tok).encoder.warm_up()
    tok.parse_response(tok.encode("Warm up."), prefix="")
    prompting, start = 0.0, time.perf_counter()
    for row in rows:
        chat = tok.start_chat(tools=row.get("tools"), keep_history=way["keep_history"])
        for index, message in enumerate(row["messages"]):
            if reply := row["replies"].get(index):
                before = time.perf_counter()
                chat.prompt_ids()
                prompting += time.perf_counter() - before
            if reply and way["sampled"]:
                chat.add_reply(reply)
            else:
                chat.add(message)
    return prompting, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=["qwen3", "llama3_1"])
    parser.add_argument("--chats", type=int, help="use only the first chats of the file")
    arguments = parser.parse_args()
    table = []
    for name in arguments.tokenizers:
        rows = in_fresh_process(prepare, name, arguments.chats)
        turns = sum(len(row["replies"]) for row in rows)
        theirs = in_fresh_process(time_transformers, name, rows)
        for title, way in WAYS.items():
            prompting, whole = in_fresh_process(time_ours, name, rows, way)
            figures = [f"{seconds / turns * 1e6:,.0f}" for seconds in (theirs, prompting)]
            table.append([name, title, turns, *figures, f"{theirs / prompting:.0f}x", f"{whole / turns * 1e6:,.0f}"])
    header = [
        "Tokenizer",
        "Conversation",
        "Turns",
        "transformers, µs",
        "`prompt_ids()`, µs",
        "Faster",
        "Whole turn, µs",
    ]
    print_table(header, table)


if __name__ == "__main__":
    main()
