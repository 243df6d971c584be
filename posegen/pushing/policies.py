"""Finds a user's policy, and turns its exceptions into messages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4

from posegen.errors import InputError, PosegenError
from posegen.pushing.inputs import Input, resolve
from posegen.runtime.user_code import load_named, raised, split_name

Factory = str | Callable[[], Any]


@dataclass(frozen=True)
class PolicySource:
    """A factory on its way to the workers. Each makes the policy once, for all its episodes of one evaluation."""

    factory: Factory = field(compare=False)
    evaluation: UUID = field(default_factory=uuid4)

    @property
    def policy(self) -> "Policy":
        return _make_once(self)


@lru_cache(1)
def _make_once(source: PolicySource) -> "Policy":
    return Policy(source.factory)


class Policy:
    """Wraps what a factory returns: a callable from an observation to an action, perhaps with `inputs` and `reset`."""

    def __init__(self, factory: Factory) -> None:
        self.name = factory if isinstance(factory, str) else getattr(factory, "__name__", repr(factory))
        with self._guarded():
            make = _import_factory(factory) if isinstance(factory, str) else factory
            self._act = make()
        if not callable(self._act):
            raise InputError(f"{self.name} must return a policy: something to call with each observation.")
        self.inputs: list[Input] = resolve(getattr(self._act, "inputs", "state"))

    def reset(self) -> None:
        if hasattr(self._act, "reset"):
            with self._guarded():
                self._act.reset()

    def __call__(self, observation: dict[str, Any]) -> Any:
        with self._guarded(observation):
            return self._act(observation)

    @contextmanager
    def _guarded(self, given: dict[str, Any] | None = None) -> Iterator[None]:
        try:
            yield
        except PosegenError:
            raise
        except Exception as error:
            message = f"the policy {self.name} {raised(error)}."
            if given and isinstance(error, KeyError):
                message += f" It is given {', '.join(given)}; set its `inputs` for others."
            raise InputError(message) from error


def _import_factory(name: str) -> Any:
    if not all(split_name(name)):
        raise InputError(f'--policy "{name}" names no factory. Write it as MODULE:FACTORY, such as {name}:make.')
    try:
        return load_named(name)
    except (ValueError, ImportError, AttributeError) as error:
        raise InputError(
            f'cannot load the policy "{name}": {error}. Write it as MODULE:FACTORY or FILE.py:FACTORY.'
        ) from error
