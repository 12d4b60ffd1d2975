"""Agent chats replayed turn by turn: `prompt_ids()` against transformers' `apply_chat_template` on the whole history.

Each contender has a fresh process, and sees each chat once. Only chats that the template renders whole are used. The
first is not timed: the template's probes run during it.
A second table times parsing a reply, and whole turns with a model.
"""

import argparse
import time
from typing import Any

from benchmarks.common import in_fresh_process, microseconds_each, print_table, read_rows, tokenizer_path

Row = dict[str, Any]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN_RESPONSE_TEMPLATE = {
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {
        "reasoning_content": {"open": "<think>", "close": "</think>"},
        "tool_calls": {"open": "<tool_call>", "close": "</tool_call>", "content": "json", "repeats": True},
        "content": {"close": "<|im_end|>"},
    },
}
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


def time_ours(name: str, held_out: Row, rows: list[Row], way: dict[str, bool]) -> tuple[float, float]:
    """The seconds in `prompt_ids`, and in everything: also starting chats, adding messages and parsing replies."""
    from chat_templating import AutoChatTokenizer

    tok = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    tok.warm_up()
    replay(tok, [held_out], way)
    return replay(tok, rows, way)


def replay(tok: Any, rows: list[Row], way: dict[str, bool]) -> tuple[float, float]:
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


def time_parsing(rows: list[Row]) -> tuple[float, float]:
    """Seconds for each reply of Qwen3: transformers with a response template written for it, and ours with none."""
    from transformers import AutoTokenizer

    from chat_templating import wrap

    plain = AutoTokenizer.from_pretrained(tokenizer_path("qwen3"))
    tok = wrap(plain)
    cases = [
        (reply, tok.apply_chat_template(row["messages"][:index], add_generation_prompt=True, return_dict=False))
        for row in rows
        for index, reply in row["replies"].items()
    ]
    plain.response_template = QWEN_RESPONSE_TEMPLATE
    times = []
    for parser in (plain, tok):
        parser.parse_response(cases[0][0], prefix=[])
        times.append(microseconds_each(lambda case, p=parser: p.parse_response(case[0], prefix=case[1]), cases) / 1e6)
    return times[0], times[1]


def time_sending() -> tuple[float, float]:
    """Seconds for each turn of a chat about a long text: the usual loop over `generate`, and `send`."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from chat_templating import wrap

    plain, model = AutoTokenizer.from_pretrained(SMOL), AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    system = read_rows("agent")[0]["messages"][0]
    options = {"do_sample": False, "max_new_tokens": 16, "min_new_tokens": 16}
    questions = [f"What does rule {number} say?" for number in range(1, 6)]
    messages, chat = [system], wrap(plain).start_chat(model, system["content"])

    def usual_turn(question: str) -> None:
        messages.append({"role": "user", "content": question})
        inputs = plain.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        reply = model.generate(**inputs, **options)[0, inputs["input_ids"].shape[1] :]
        messages.append({"role": "assistant", "content": plain.decode(reply, skip_special_tokens=True)})

    model.generate(torch.tensor([[1]]), **options)
    theirs = microseconds_each(usual_turn, questions)
    return theirs / 1e6, microseconds_each(lambda question: chat.send(question, **options), questions) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=["qwen3", "llama3_1"])
    parser.add_argument("--chats", type=int, help="use only the first chats of the file")
    arguments = parser.parse_args()
    table = []
    for name in arguments.tokenizers:
        held_out, *rows = in_fresh_process(prepare, name, arguments.chats)
        turns = sum(len(row["replies"]) for row in rows)
        theirs = in_fresh_process(time_transformers, name, rows)
        for title, way in WAYS.items():
            prompting, whole = in_fresh_process(time_ours, name, held_out, rows, way)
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
    jobs = {
        "`parse_response` on ids, Qwen3": in_fresh_process(time_parsing, in_fresh_process(prepare, "qwen3", 30)),
        "A turn of five with SmolLM2": in_fresh_process(time_sending),
    }
    print_table(
        ["Job", "transformers, ms", "Ours, ms", "Faster"],
        [
            [job, f"{theirs * 1e3:,.1f}", f"{ours * 1e3:,.1f}", f"{theirs / ours:.1f}x"]
            for job, (theirs, ours) in jobs.items()
        ],
    )


if __name__ == "__main__":
    main()
