"""Looking into a model's format: `check`, `diff`, `detect` and `inspect`. Importing this loads no transformers."""

from typing import TYPE_CHECKING

from chat_templating.lazy import load_on_use

if TYPE_CHECKING:
    from chat_templating.analysis.audit import check
    from chat_templating.analysis.comparison import diff
    from chat_templating.analysis.detection import detect
    from chat_templating.analysis.inspection import inspect, inspect_row

__all__ = ["check", "detect", "diff", "inspect", "inspect_row"]

_HOMES = {
    "check": "audit",
    "detect": "detection",
    "diff": "comparison",
    "inspect": "inspection",
    "inspect_row": "inspection",
}
__getattr__ = load_on_use(__name__, _HOMES)
