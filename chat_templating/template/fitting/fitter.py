"""The steps from any conversation to the messages that a template sees."""

from collections.abc import Sequence
from functools import partial

from chat_templating.messages import ChatRequest, Message, Tool, read_messages
from chat_templating.messages.reader import with_system_first
from chat_templating.template.fitting.fast_lane import FastLane
from chat_templating.template.fitting.fitted_chat import FittedChat
from chat_templating.template.fitting.rearranging import Rearranger
from chat_templating.template.fitting.results import tie_results
from chat_templating.template.fitting.shaping import Shaper
from chat_templating.template.options import RenderOptions
from chat_templating.template.profile import Profile, TurnOrder


class Fitter:
    def __init__(self, profile: Profile, order: TurnOrder, options: RenderOptions) -> None:
        self._profile, self.order, self._options = profile, order, options
        self._is_prefill = bool(options.continue_final_message)
        self._fast_lane = FastLane(profile, order, self._is_prefill, options.rearrange and profile.works)

    def read(self, conversation: object, tools: Sequence[Tool]) -> list[Message]:
        return read_messages(conversation, tools, self._profile.names)

    def fit(self, conversation: object, tools: Sequence[Tool], needs_sources: bool = True) -> FittedChat:
        """Without `needs_sources`, the fast lane also takes the texts of other dialects, and forgets their places."""
        chat = None
        if type(conversation) is list:
            chat = self._fast_lane.fit(conversation, any_dialect=not needs_sources)
        elif type(conversation) is ChatRequest and not needs_sources:
            items = with_system_first(conversation, self._profile.names)
            if items and (chat := self._fast_lane.fit(items, any_dialect=True)):
                chat.lacks_sources = True
        if chat is None:
            return self._fit_messages(self.read(conversation, tools))
        if chat.lacks_sources:
            chat.with_sources = partial(self.fit, conversation, tools)
        return chat

    def _fit_messages(self, messages: list[Message]) -> FittedChat:
        """The general way, which the fast lane equals."""
        chat = FittedChat()
        if self._profile.works:
            messages = tie_results(messages, self._profile, chat.rearranged)
            if self._options.rearrange:
                messages = Rearranger(self._profile, self.order, chat.rearranged).rearrange(messages, self._is_prefill)
        Shaper(chat, self._profile, self._options.allow_dropped).add_all(messages)
        return chat
