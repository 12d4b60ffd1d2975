"""The objects that a template can hold, other than plain data."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import TemplateError, TemplateRuntimeError, Undefined
from jinja2.exceptions import SecurityError

from chat_templating.engine.run import Run


class Namespace:
    __slots__ = ("_attributes",)

    def __init__(self, attributes: dict[str, Any]) -> None:
        self._attributes = attributes

    def __getattr__(self, name: str) -> Any:
        try:
            return self._attributes[name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        # Namespaces can hold each other, so printing what they hold has no bound.
        return "<Namespace>"


def namespace(*args: Any, **kwargs: Any) -> Namespace:
    attributes = dict(*args, **kwargs)
    for name in attributes:
        check_attribute_name(name)
    return Namespace(attributes)


def check_attribute_name(name: Any) -> None:
    if isinstance(name, str) and name.startswith("_"):
        raise SecurityError(f"a namespace cannot hold the private attribute {name!r}")


def attributes_of(value: Any) -> dict[str, Any]:
    if type(value) is not Namespace:
        raise TemplateRuntimeError("cannot assign attribute on non-namespace object")
    return value._attributes


class DictGlobal:
    """`dict`, without a way to reach the type."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> dict[Any, Any]:
        return dict(*args, **kwargs)

    def fromkeys(self, *args: Any) -> dict[Any, Any]:
        return dict.fromkeys(*args)


def raise_exception(message: Any) -> None:
    raise TemplateError(str(message))


def strftime_now(run: Run, format: str) -> str:
    return (run.now or datetime.now()).strftime(format)


class Signature(NamedTuple):
    """What a macro takes."""

    name: str | None
    arguments: tuple[str, ...]
    # The undefined value that stands for each argument where it is not given.
    absent: tuple[Undefined | None, ...]
    caller: bool = False
    catch_kwargs: bool = False
    catch_varargs: bool = False


class Macro:
    """A macro or the body of a call block. Its public attributes are those of jinja2's."""

    __slots__ = ("_absent", "_body", "_simple", "arguments", "caller", "catch_kwargs", "catch_varargs", "name")

    def __init__(self, body: Callable[..., None], signature: Signature) -> None:
        self._body = body
        (self.name, self.arguments, self._absent, self.caller, self.catch_kwargs, self.catch_varargs) = signature
        self._simple = not (self.caller or self.catch_kwargs or self.catch_varargs)

    def __call__(self) -> None:
        """Only here so that `is callable` holds; the engine calls `_write`."""
        raise TemplateRuntimeError(f"macro {self.name!r} cannot be called from here")

    def __repr__(self) -> str:
        return f"<Macro {'anonymous' if self.name is None else repr(self.name)}>"

    def _write(self, run: Run, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        if kwargs or not self._simple or len(args) > len(self._absent):
            args = self._bind(run, args, dict(kwargs or ()))
        run.descend()
        self._body(*args, *self._absent[len(args) :])
        run.depth -= 1

    def _bind(self, run: Run, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        count = len(self.arguments)
        bound = [*args[:count], *(kwargs.pop(self.arguments[i], self._absent[i]) for i in range(len(args), count))]
        if self.caller and "caller" not in self.arguments:
            caller = kwargs.pop("caller", None)
            bound.append(Undefined("No caller defined", name="caller") if caller is None else caller)
        if self.catch_kwargs:
            bound.append(run.checked(kwargs))
        elif kwargs:
            raise TypeError(f"macro {self.name!r} takes no keyword argument {next(iter(kwargs))!r}")
        if self.catch_varargs:
            bound.append(run.checked(args[count:]))
        elif len(args) > count:
            raise TypeError(f"macro {self.name!r} takes not more than {count} argument(s)")
        return tuple(bound)
