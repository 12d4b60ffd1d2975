"""All that is known of a template, whatever a call's variables. Each fact is learned when it is first needed."""

from functools import cached_property

from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.profile.reasoning import ReasoningFormat, find_cuts, find_reasoning_format
from chat_templating.template.profile.results import ResultHabits
from chat_templating.template.profile.schemas import SchemaHabits
from chat_templating.template.profile.shapes import Shapes
from chat_templating.template.profile.switches import Switches


class Profile(Shapes):
    @cached_property
    def results(self) -> ResultHabits:
        return ResultHabits(self)

    @cached_property
    def schemas(self) -> SchemaHabits:
        return SchemaHabits(self)

    @cached_property
    def switches(self) -> Switches:
        return Switches(self)

    @cached_property
    def reasoning(self) -> ReasoningFormat | None:
        """None where the template has no format for reasoning."""
        return find_reasoning_format(self, self.reasoning_cuts)

    @cached_property
    def reasoning_fields(self) -> list[str]:
        """Reasoning gets each name that templates read, as in transformers. None where it must be a content part."""
        if self.reasoning and self.reasoning.part_type:
            return []
        return [field for field in REASONING_FIELDS if field != "reasoning" or self.mentions(field)]

    @cached_property
    def reasoning_cuts(self) -> tuple[str, str] | None:
        """The opening and closing marker of the block that the template cuts out of a reply's text, if it does."""
        return find_cuts(self)
