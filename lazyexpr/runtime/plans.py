"""Where a program's steps come from: a template in memory, the disk, or else the planner.

All three give the same steps. The first sizes of a structure are planned as they are. Only if it
comes again with others is it worth the longer run of the planner that makes a template.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lazyexpr.compiler.ir.encoding import decoded, encoded
from lazyexpr.compiler.plan.templates import Program, Sized, Structure, Template, separate
from lazyexpr.counters import totals
from lazyexpr.runtime import disk_cache, sources

if TYPE_CHECKING:
    from lazyexpr.compiler.plan.schedule import Hardware
    from lazyexpr.compiler.plan.steps import Output, Steps

_MOST_STRUCTURES = 1024
_MOST_TEMPLATES = 32  # for each structure
_PATIENCE = 8  # plans in a row with no template of any use; after that, templates are made ever more rarely

_uses_disk = True


def steps_of(program: Program, outputs: Sequence[Output], hardware: Hardware) -> Steps:
    structure, sized = separate(program, outputs)
    return _family(structure, hardware).steps(sized, outputs)


def forget() -> None:
    """Drop every plan, and use the disk no more: its plans are those of the planner as the source has it."""
    global _uses_disk
    _uses_disk = False
    _family.cache_clear()


class _Family:
    """The plans of one structure on one kind of hardware."""

    def __init__(self, structure: Structure, hardware: Hardware) -> None:
        self._structure = structure
        self._hardware = hardware
        self._key = hashlib.sha256(encoded((sources.fingerprint(), structure, hardware))).hexdigest()
        self._templates: list[Template] = []  # the one used last comes first
        self._count = 0  # of templates made or loaded, which is how they are numbered on disk
        self._misses = 0  # since a template last served

    def steps(self, sized: Sized, outputs: Sequence[Output]) -> Steps:
        for template in self._candidates():
            if steps := template.steps(*sized):
                self._templates.insert(0, self._templates.pop(self._templates.index(template)))
                self._misses = 1
                return steps
        self._misses += 1
        stored: Steps | None = self._load(sized.sizes)
        return stored or self._plan(sized, outputs)

    def _candidates(self) -> Iterator[Template]:
        yield from self._templates
        while self._count < _MOST_TEMPLATES and (template := self._load(self._count)):
            self._add(template)
            yield template

    def _plan(self, sized: Sized, outputs: Sequence[Output]) -> Steps:
        # A process that finds all its plans never imports these.
        from lazyexpr.compiler.plan import generalise, planner

        totals.plans += 1
        is_due = self._misses > 1 and (self._misses <= _PATIENCE or self._misses.bit_count() == 1)
        if is_due and (template := generalise.template(self._structure, sized, self._hardware)):
            self._store(self._count % _MOST_TEMPLATES, template)
            self._add(template)
            steps = template.steps(*sized)
            assert steps, "a template refused its own sizes"
        else:
            steps = planner.plan(sized.program, outputs, self._hardware)
            self._store(sized.sizes, steps)
        return steps

    def _add(self, template: Template) -> None:
        self._templates = [template, *self._templates[: _MOST_TEMPLATES - 1]]
        self._count += 1

    def _load(self, name: object) -> Any:
        content = disk_cache.read("plans", f"{self._key} {name}") if _uses_disk else None
        return content and decoded(content)

    def _store(self, name: object, value: Template | Steps) -> None:
        if _uses_disk:
            disk_cache.write("plans", f"{self._key} {name}", encoded(value))


_family = functools.lru_cache(_MOST_STRUCTURES)(_Family)
