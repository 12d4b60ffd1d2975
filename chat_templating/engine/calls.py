"""Calls of filters, tests, methods, macros and functions, with their guards and their effect on origins."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jinja2 import TemplateRuntimeError
from jinja2.runtime import LoopContext
from jinja2.sandbox import SandboxedEscapeFormatter, SandboxedFormatter
from markupsafe import Markup

from chat_templating.engine import objects, traced
from chat_templating.engine.costs import check_bits, check_cost
from chat_templating.engine.limits import ITEM_SIZE
from chat_templating.engine.operators import apply, items_of, text
from chat_templating.engine.origins import carry_origins
from chat_templating.engine.run import Run
from chat_templating.engine.sandbox import SANDBOX

# The result holds the whole of what these are applied to.
_KEEPS_ALL = frozenset({"string", "safe", "indent", "escape", "e", "forceescape", "center"})
RECASES = frozenset({"upper", "lower", "capitalize", "title"})
# These hand on one of their arguments, or a part of one, rather than write new text.
_PICKS = frozenset({"default", "d", "first", "last", "min", "max", "random", "attr"})
# These can put one value into their result many times.
_REPEATS = frozenset({"batch", "slice", "map", "groupby"})
# These take their items one at a time, so the clock can be read between them.
_STEPWISE = frozenset({"sum", "select", "reject", "selectattr", "rejectattr", "unique", "min", "max"})
_SHORT_FORMAT = 64
_NUMBERS = re.compile(r"\d+")


class _FilterContext:
    """What jinja2's filters need of its `Context` and its `EvalContext`."""

    environment = SANDBOX

    def __init__(self, run: Run, autoescape: bool) -> None:
        self.run, self.autoescape = run, autoescape

    @property
    def eval_ctx(self) -> "_FilterContext":
        return self

    def apply_filter(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return apply_filter(self.run, name, args, kwargs, self.autoescape)


def _bound(run: Run, kind: str, table: dict[str, Any], name: str, autoescape: bool) -> Callable[..., Any]:
    if name not in table:
        raise TemplateRuntimeError(f"No {kind} named {name!r} found.")
    function = table[name]
    wants = getattr(function, "jinja_pass_arg", None)
    if wants is None:
        return function
    return functools.partial(function, SANDBOX if wants.name == "environment" else _FilterContext(run, autoescape))


def apply_test(run: Run, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name in ("odd", "even", "divisibleby") and isinstance(args[0], str):
        # They compute `value % n`, which formats a string.
        check_cost(run, "format", args[0], list(args[1:]))
    return _bound(run, "test", SANDBOX.tests, name, autoescape=False)(*args, **kwargs)


def apply_filter(run: Run, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], autoescape: bool = False) -> Any:
    run.tick()
    function = _bound(run, "filter", SANDBOX.filters, name, autoescape)
    subject = args[0]
    if name == "join":
        return _join_filter(run, function, autoescape, *args, **kwargs)
    if name == "replace" and not autoescape:
        return _replace_filter(run, *args, **kwargs)
    if name == "safe" and type(subject) is str:
        return run.derived(Markup(subject), subject)
    check_cost(run, name, subject, [*args[1:], *kwargs.values()])
    if name in _STEPWISE and subject:
        args = (_timed(run, subject), *args[1:])
    result = function(*args, **kwargs)
    if name in _PICKS:
        return result
    if name in _REPEATS:
        return run.checked(result) if isinstance(result, list) else _measured(run, result)
    return _finished(run, name, result, function, args, kwargs)


def _finished(
    run: Run, name: str, result: Any, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if isinstance(result, int):
        check_bits(result.bit_length())
    elif isinstance(result, (str, bytes)):
        run.allow(len(result))
    if not isinstance(result, str) or result is args[0]:
        return result
    if run.tracing and not traced.has_origins(result):
        result = carry_origins(result, function, args, kwargs)
    if name in RECASES:
        return recased(run, args[0], result)
    return run.derived(result, args[0]) if name in _KEEPS_ALL or name == "tojson" else result


def _timed(run: Run, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        run.tick()
        yield item


def _measured(run: Run, items: Iterable[Any]) -> Iterator[Any]:
    size = 0
    for item in _timed(run, items):
        size += ITEM_SIZE + run.size_of(item)
        run.allow(size)
        yield item


def _join_filter(
    run: Run, function: Callable[..., str], autoescape: bool, value: Any, d: Any = "", attribute: Any = None
) -> str:
    if attribute is not None:
        value = apply_filter(run, "map", (value,), {"attribute": attribute})
    items, separator = items_of(run, value), text(run, d)
    check_cost(run, "join", separator, [items])
    if autoescape:
        return apply(run, function, items, d)
    return _interleave(run, separator, [text(run, item) for item in items])


def _interleave(run: Run, separator: str, items: list[str]) -> str:
    pieces = [separator] * (2 * len(items) - 1)
    pieces[::2] = items
    return run.join(pieces)


def _replace_filter(run: Run, s: Any, old: Any, new: Any, count: int | None = None) -> str:
    return replace(run, text(run, s), text(run, old), text(run, new), -1 if count is None else count)


def replace(run: Run, subject: str, old: str, new: str, count: int = -1) -> str:
    if old not in subject or old == new:
        return subject
    check_cost(run, "replace", subject, [old, new])
    run.rewrote = True
    if not old:
        return apply(run, str.replace, subject, old, new, count)
    result = traced.replace(subject, old, new, count) if run.tracing else subject.replace(old, new, count)
    # Whether the text may lose anything but white space is for a traced run to judge.
    return run.derived(result, subject) if old.isspace() and result is not subject else result


def recased(run: Run, subject: Any, result: str) -> str:
    """`result` is `subject` in another case. A single word, such as a role or a type, holds no marker in any case."""
    if result != subject and not result.isalnum():
        run.rewrote = True
    run.allow(len(result))
    return run.derived(result, subject)


def write_call(run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None) -> None:
    """`{{ function(...) }}`. A macro writes straight to the output."""
    if type(function) is objects.Macro:
        function._write(run, args, kwargs)
    else:
        run.out.append(text(run, call(run, function, args, kwargs)))


def call(
    run: Run, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None = None, autoescape: bool = False
) -> Any:
    if type(function) is objects.Macro:
        mark = len(run.out)
        function._write(run, args, kwargs)
        return apply_filter(run, "safe", (run.capture(mark),), {}) if autoescape else run.capture(mark)
    if type(function) is LoopContext:
        return function(*args)
    if function is objects.strftime_now and not kwargs and len(args) == 1 and len(args[0]) < _SHORT_FORMAT:
        return function(run, *args)
    run.tick()
    kwargs = kwargs or {}
    subject, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(subject, (str, bytes, int)):
        return _call_method(run, subject, name, args, kwargs)
    arguments = [*args, *kwargs.values()]
    check_cost(run, name, arguments[0] if arguments else None, arguments[1:])
    if function is objects.strftime_now:
        return function(run, *args, **kwargs)
    makes_dict = name in ("fromkeys", "namespace") or type(function) is objects.DictGlobal
    if makes_dict and args and not isinstance(args[0], dict):
        # Keys can be chosen so that their hashes collide.
        args = (_timed(run, args[0]), *args[1:])
    result = function(*args, **kwargs)
    if isinstance(result, int):
        check_bits(result.bit_length())
    return run.checked(result) if isinstance(result, dict) and not isinstance(subject, dict) else result


def _call_method(run: Run, subject: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    is_str = isinstance(subject, str) and not isinstance(subject, Markup)
    if name == "join" and len(args) == 1:
        args = (items_of(run, args[0]),)
    if name in ("format", "format_map"):
        function: Callable[..., Any] = functools.partial(_format, run, name)
    else:
        check_cost(run, name, subject, [*args, *kwargs.values()])
        function = functools.partial(_invoke, name)
    if is_str and not kwargs and name == "join":
        return _interleave(run, subject, *args)
    if is_str and not kwargs and name == "replace":
        return replace(run, subject, *args)
    return _finished(run, name, function(subject, *args, **kwargs), function, (subject, *args), kwargs)


def _invoke(name: str, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(subject, name)(*args, **kwargs)


def _format(run: Run, name: str, pattern: str, /, *args: Any, **kwargs: Any) -> str:
    """`str.format`, whose fields could otherwise read any attribute and ask for any width."""
    if name == "format_map":
        (kwargs,), args = args, ()
    is_markup = isinstance(pattern, Markup)
    formatter = SandboxedEscapeFormatter(SANDBOX, escape=Markup.escape) if is_markup else SandboxedFormatter(SANDBOX)
    format_field, size = formatter.format_field, 0

    def measured_field(value: Any, format_spec: str) -> str:
        nonlocal size
        size += run.size_of(value) + sum(int(number[:12]) for number in _NUMBERS.findall(format_spec))
        run.allow(size)
        run.tick()
        return format_field(value, format_spec)

    formatter.format_field = measured_field  # type: ignore[method-assign]
    result = formatter.vformat(pattern, args, kwargs)
    return Markup(result) if is_markup else result
