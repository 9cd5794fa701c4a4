"""A method's settings and those of the base model's parts, as one flat set of flags."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from libml.config.fields import BASE, Field, declared, suggestion
from libml.config.presets import BUILDS_ON, PRESETS
from libml.config.settings import base_values
from libml.utils.errors import UserError

# These names have one meaning, so a method that declares one means the base model's.
_ALWAYS_SHARED: tuple[str, ...] = "preset", "dataset", "augment", "batch", "uratio", "seed"
_ALWAYS_SHARED += "arch", "optimizer", "lr", "wd", "ema", "train_kimg", "epochs"
_PLAIN = bool, int, float, str, type(None)


class Schema:
    """Which flags a method has, and their defaults.

    A method may declare a setting under a name that a part has too. The name is then the method's,
    and the part's flag is `base.NAME`.
    """

    def __init__(self, method: Any, base: Mapping[str, Field]) -> None:
        self._method = method
        own = {name: f for name, f in declared(method).items() if name not in method.omitted}
        # Each name that the method has taken from a part, and the class that took it.
        self.taken = {n: f.owner for n, f in own.items() if n in base and n not in _ALWAYS_SHARED}
        self.fields = dict(own)
        for name, field in base.items():
            if name in self.taken or name not in (*own, *method.omitted):
                self.fields[self.base_flag(name)] = self._renamed(field)
        self._known = {*base, *declared(method)}
        self.own = own.keys() - set(_ALWAYS_SHARED)
        # A function of the method's may have a setting's name, as `fit` often does.
        self.attributes = {n for n in self.fields if _has_value(method, n)}
        conditions = {n for field in own.values() for mark in field.only_with for n in mark.names}
        # What is read like a setting, but is no flag.
        self.fixed = (base.keys() | conditions) - self.fields.keys()

    def presets(self) -> list[str]:
        """The names of the built-in presets, and of the method's own."""
        own = (name for owner in self._method.__mro__ for name in vars(owner).get("presets", {}))
        return list(filter(None, dict.fromkeys([*PRESETS, *own])))

    def alternatives(self) -> list[tuple[str, str]]:
        """The pairs of settings that say one thing in two units."""
        return [(n, f.in_place_of) for n, f in self.fields.items() if f.in_place_of in self.fields]

    def defaults(self, preset: str = "") -> dict[str, Any]:
        """The value of every setting when only the preset is given.

        Later wins: base classes, the class itself, the preset, and the entries for it in `presets`
        of the base classes and then of the class.
        """
        changes = dict[str, Any]()
        for layer in self._layers(preset):
            changes |= {
                self.base_flag(name): value for name, value in PRESETS.get(layer, {}).items()
            }
            for owner, entry in self._entries(layer):
                for name in entry.keys() - self._known - self.fields.keys():
                    raise UserError(
                        f"The preset {layer!r} of {owner.__name__} sets {name}, and there is no "
                        f"such setting.{suggestion(name, list(self.fields))}"
                    )
                changes |= {self._flag(k, owner): v for k, v in entry.items() if k != "preset"}
        assigned = self._assigned()
        for flag in self.fields.keys() - assigned.keys():
            name = flag.removeprefix(BASE)
            raise UserError(f"The setting {name} of {self._method.__name__} needs a default.")
        return {flag: changes.get(flag, assigned[flag]) for flag in self.fields}

    def assigned(self, given: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
        """The given settings after one more, which replaces the same one in other units."""
        replaced = {other for pair in self.alternatives() if name in pair for other in pair}
        return {k: v for k, v in given.items() if k not in replaced} | {name: value}

    def resolve(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every setting, checked: as given, or else its default."""
        for name in given.keys() - self.fields.keys():
            raise UserError(f"There is no setting {name}.{suggestion(name, list(self.fields))}")
        preset = self.fields["preset"].check(given.get("preset", self._assigned()["preset"]))
        values = self.defaults(preset) | dict(given)
        for pair in self.alternatives():
            if any(name in given for name in pair):
                values |= {name: given.get(name, 0) for name in pair}
            if all(values[name] for name in pair):
                raise UserError(f"Give --{pair[0]} or --{pair[1]}, not both.")
        values = {name: self.fields[name].check(value) for name, value in values.items()}
        for flag, field in self.fields.items():
            if field.otherwise and any(mark.unmet(values) for mark in field.only_with):
                values[flag] = field.otherwise.value
        return values

    def recall(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a run's saved settings that this method has, under its flags."""
        found, for_parts = {}, base_values(saved)
        for flag in self.fields:
            values = saved if flag in self.own else for_parts
            if (name := flag.removeprefix(BASE)) in values:
                found[flag] = values[name]
        return found

    def base_flag(self, name: str) -> str:
        """The flag of a part's setting."""
        return BASE * (name in self.taken) + name

    def _flag(self, name: str, user: type) -> str:
        """The flag that the class `user` means by the name."""
        return name if issubclass(user, self.taken.get(name, object)) else BASE + name

    def _renamed(self, field: Field) -> Field:
        marks = (
            dataclasses.replace(mark, name=tuple(map(self.base_flag, mark.names)))
            for mark in field.only_with
        )
        name, other = self.base_flag(field.name), self.base_flag(field.in_place_of)
        return dataclasses.replace(field, name=name, only_with=tuple(marks), in_place_of=other)

    def _assigned(self) -> dict[str, Any]:
        """By flag, the value of the first class in the method's ancestry to assign one."""
        return {
            self._flag(name, owner) if name in self.taken else name: getattr(owner, name)
            for owner in reversed(self._method.__mro__)
            for name, value in vars(owner).items()
            if name in self._known and (type(value) in _PLAIN or _has_value(owner, name))
        }

    def _entries(self, preset: str) -> Iterator[tuple[type, Mapping[str, Any]]]:
        for owner in reversed(self._method.__mro__):
            yield owner, vars(owner).get("presets", {}).get(preset, {})

    def _layers(self, preset: str) -> list[str]:
        """The presets that this one builds on, and then itself. All build on ""."""
        layers = [preset]
        while name := layers[0]:
            if name not in (known := self.presets()):
                raise UserError(f"--preset must be one of {', '.join(known)}, not {name!r}.")
            own = [entry["preset"] for _, entry in self._entries(name) if "preset" in entry]
            below = own[-1] if own else BUILDS_ON.get(name, "")
            if below in layers:
                raise UserError(f"The preset {below!r} builds on itself.")
            layers.insert(0, below)
        return layers


def _has_value(owner: type, name: str) -> bool:
    return hasattr(owner, name) and not inspect.isroutine(getattr(owner, name))
