"""Our processors against plain ones, in CPU time. No text or picture is used twice, except within one growing chat.

python -m benchmarks.processors [NAME ...]
"""

import copy
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from benchmarks.common import print_table, read_rows
from chat_templating import wrap
from tests.multimodal.processors import NAMES, builders, reply, user

Chat = list[dict[str, Any]]
# The calls that one contender makes in one round.
Work = list[Chat]
LISTS = {"tokenize": True, "return_dict": True, "add_generation_prompt": True}
TENSORS = LISTS | {"return_tensors": "pt"}
TEXT_CHATS = 40
_seeds = itertools.count()


def texts() -> Iterator[str]:
    rows = read_rows("chat")
    return itertools.cycle([message["content"] for row in rows for message in row["messages"] if message["content"]])


def text_chats(words: Iterator[str], questions: int) -> Work:
    return [[(reply if at % 2 else user)(next(words)) for at in range(2 * questions - 1)] for _ in range(TEXT_CHATS)]


def growing_chat(name: str, words: Iterator[str], turns: int, turns_with_media: tuple[int, ...]) -> Work:
    """The prompt of each turn."""
    chat: Chat = []
    for turn in range(turns):
        media = [builders().medium(name, next(_seeds)) for _ in range(turns_with_media.count(turn))]
        chat += [user(*media, next(words)), reply(next(words))]
    return [chat[:end] for end in range(1, len(chat), 2)]


def seconds(processor: Any, work: Work, options: dict[str, Any]) -> float:
    # transformers changes the messages that it is given.
    calls = [[copy.copy(message) for message in chat] for chat in work]
    start = time.process_time()
    for chat in calls:
        processor.apply_chat_template(chat, **options)
    return (time.process_time() - start) / len(calls)


def compare(plain: Any, ours: Any, make: Callable[[], Work], options: dict[str, Any], rounds: int) -> str:
    """Each round has new input, and the two take turns at going first. The first round only warms up."""
    times = []
    for round_ in range(rounds + 1):
        work, order = make(), (plain, ours)[:: -1 if round_ % 2 else 1]
        taken = {id(processor): seconds(processor, work, options) for processor in order}
        times.append((taken[id(plain)], taken[id(ours)]))
    ratio = statistics.median(theirs / own for theirs, own in times[1:])
    return f"{ratio:.2f}× ({statistics.median(own for _, own in times[1:]) * 1000:.2f} ms)"


def measure(name: str) -> list[str]:
    plain, words = builders().BUILDERS[name](), texts()
    if name == "smolvlm":
        # With its own seventeen tiles a picture, this one processor would take minutes.
        plain.image_processor.do_image_splitting = False
        plain.image_processor.size = {"longest_edge": 512}
    ours = wrap(plain)
    ours.warm_up()
    return [
        name,
        compare(plain, ours, lambda: text_chats(words, 1), LISTS, 5),
        compare(plain, ours, lambda: text_chats(words, 5), LISTS, 5),
        compare(plain, ours, lambda: growing_chat(name, words, 1, (0,)), TENSORS, 21),
        compare(plain, ours, lambda: growing_chat(name, words, 10, (0, 0, 0)), TENSORS, 3),
        compare(plain, ours, lambda: growing_chat(name, words, 10, (0, 3, 6)), TENSORS, 3),
    ]


def main() -> None:
    torch.set_num_threads(1)
    header = ["Processor", "Text, 1 turn", "Text, 5 turns", "One medium", "10 turns, 3 media in the first"]
    print_table([*header, "10 turns, media in 1, 4 and 7"], map(measure, sys.argv[1:] or NAMES))


if __name__ == "__main__":
    main()
