"""The renders that a prefill takes."""

from dataclasses import replace

from chat_templating.engine import Run
from chat_templating.errors import DroppedInputError
from chat_templating.template.checks.dropped import Loss, dropped_error
from chat_templating.template.fitting import FittedChat
from chat_templating.template.prefill import Prefill, may_open_a_block
from chat_templating.template.profile import TurnFormat
from chat_templating.template.runner import Runner
from chat_templating.template.spans import Rendering
from chat_templating.template.tracing import TracingRunner


class Continuer:
    def __init__(
        self, field: str, runner: Runner, tracing: TracingRunner, turn_format: TurnFormat, literals: frozenset[str]
    ) -> None:
        """`field` is that of the final message which the model is to go on with."""
        self._field, self._runner, self._tracing = field, runner, tracing
        self._turn_format, self._literals = turn_format, literals

    def run_plainly(self, chat: FittedChat) -> Run | None:
        """A run that ends with the final text, where the template writes that as it is, after everything else."""
        text = chat.messages[-1].get("content")
        if self._field != "content" or not isinstance(text, str) or not chat.needed or chat.needed[-1] is not text:
            return None
        if may_open_a_block(text):
            return None
        final = Prefill.of(chat, "content").extended.messages[-1]
        run = self._runner.run(chat, [*chat.messages[:-1], final])
        while run.out and run.out[-1] is not final["content"]:
            run.out.pop()
        if not run.out:
            return None
        run.out[-1] = text
        run.text = "".join(run.out)
        return run

    def trace(self, chat: FittedChat, with_extras: bool, allow_dropped: bool) -> Rendering:
        prefill, final = Prefill.of(chat, self._field), len(chat.messages) - 1
        whole, losses = self._tracing.trace(prefill.extended, with_extras)
        losses = [loss for loss in losses if prefill.comes_before(loss.origin)]
        rendering = prefill.cut(whole, self._turn_format, self._literals)
        if rendering is not None and not allow_dropped:
            losses += _cut_away(whole, rendering, prefill)
        if rendering is not None and not losses:
            return rendering
        # Some templates write the system message, the tools or the documents only when the user speaks last.
        opens_its_message = prefill.keys[:1] in ((), (0,))
        stands_alone = final and opens_its_message and not chat.messages[-1].get("reasoning_content")
        if stands_alone and prefill.field == "content" and chat.role(final) == "assistant":
            before = chat.with_messages(chat.messages[:-1])
            prompt, losses = self._tracing.trace(before, with_extras, add_generation_prompt=True)
            if not losses:
                prompt = replace(prompt, chat=chat)
                return prefill.appended_to(prompt, len(prompt.text), self._turn_format, self._literals)
        if losses:
            raise dropped_error(losses, chat)
        raise DroppedInputError(
            f"continue_final_message is set, but the template does not write {chat.path(final)}.{self._field}."
        )


def _cut_away(whole: Rendering, cut: Rendering, prefill: Prefill) -> list[Loss]:
    """Input that the template writes only after the text to continue."""
    kept = {span.origin for span in cut.spans}
    return [
        Loss(origin, origin.text)
        for origin in dict.fromkeys(span.origin for span in whole.spans)
        if origin not in kept and origin.text.strip() and prefill.comes_before(origin)
    ]
