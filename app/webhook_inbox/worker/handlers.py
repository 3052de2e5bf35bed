"""The user's handlers: importing them, and which events each is for."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import Config
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.forwarding.destination import load_destinations
from webhook_inbox.integrations.loading import load_application, load_object

Function = Callable[..., Any]


@dataclass
class Handler:
    name: str
    settings: HandlerSettings
    # None for one that forwards.
    function: Function | None
    # The states that it is for, by lifecycle and as the rank table spells them. None: any state.
    states: dict[str, set[str]] | None

    def wants(self, event_type: str, lifecycle: str | None, payload: object) -> bool:
        """The filters that don't depend on the resource's other events. Raises Malformed."""
        settings = self.settings
        return (
            (settings.events is None or event_type in settings.events)
            and (settings.lifecycles is None or lifecycle in settings.lifecycles)
            and (lifecycle is not None or (settings.on == "event" and self.states is None))
            and (settings.when is None or settings.when.holds(payload))
        )

    def wants_state(self, lifecycle: str, state: str) -> bool:
        return self.states is None or state in self.states[lifecycle]


def load_handlers(config: Config) -> dict[str, list[Handler]]:
    """Imports the handlers. Returns each source's, in the order they run in. Raises ConfigError."""
    # First, since a handler's module may import the application's models.
    load_application(config.settings.app, config.folder)
    # A missing secret stops start-up now, and not the first forward.
    load_destinations(config)
    handlers: dict[str, list[Handler]] = {name: [] for name in config.sources}
    for name, settings in config.settings.handlers.items():
        function = _import(f"handlers.{name}.call", settings, config.folder) if settings.call else None
        for source in settings.sources:
            states = None
            if settings.states:
                states = {
                    key: {state for wanted in settings.states for state in lifecycle.states_named(wanted)}
                    for key, lifecycle in config.sources[source].lifecycles.items()
                }
            handlers[source].append(Handler(name, settings, function, states))
    return handlers


def _import(key: str, settings: HandlerSettings, folder: Path) -> Function:
    call, arguments = str(settings.call), ["event"] if settings.after_commit else ["event", "session"]
    function: Function = load_object(key, call, folder)
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        raise ConfigError(f"{key}: {call} must be a function that takes ({', '.join(arguments)}).") from None
    # Calling one of these would run none of its code, and the event would pass for handled.
    lazy = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(is_lazy(function) for is_lazy in lazy):
        raise ConfigError(f"{key}: {call} must be a function, not a generator.")
    return function
