"""Finds what esdupe has added to a cluster for some indices, apart from the documents' `dupe`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from esdupe.engine import Engine, api
from esdupe.engine.deletion import delete_alias, delete_template, list_component_templates
from esdupe.errors import ServerError
from esdupe.indices import state
from esdupe.indices.filter_snapshots import FILTER_INDEX, delete_snapshots
from esdupe.indices.metadata import Layout, resolve_indices
from esdupe.indices.templates import NAME_SUFFIX, build_template_name, strip_dates
from esdupe.schema.fields import CONFIG_KEY, PROGRESS_KEY

type _Template = dict[str, Any]


class Change(NamedTuple):
    description: str
    apply: Callable[[], object]


@dataclass
class Cleanup:
    """Changes to apply in order, and what is left afterwards. Applying them may add to `remaining`."""

    changes: list[Change] = field(default_factory=list)
    remaining: list[str] = field(default_factory=list)

    def add_change(self, description: str, function: Callable[..., object], *arguments: Any) -> None:
        self.changes.append(Change(description, partial(function, *arguments)))


def plan_template_removal(engine: Engine, layout: Layout) -> Cleanup:
    """Undo `install_index_template` for the templates of `layout` that no other enriched index needs."""
    cleanup = Cleanup()
    try:
        composable, legacy = api.fetch_index_templates(engine), api.fetch_legacy_templates(engine)
        components = list_component_templates(engine, f"*{NAME_SUFFIX}")
    except ServerError as error:
        if error.status != 403:
            raise
        cleanup.remaining.append("any index templates with the `dupe` mapping, which this user may not read")
        return cleanup

    def is_removable(name: str, template: _Template) -> bool:
        if not _is_template_of(layout, template["index_patterns"]):
            return False
        others = _find_other_indices(engine, layout, ",".join(template["index_patterns"]))
        if others:
            cleanup.remaining.append(
                f"the template {name}, which the enriched index {others[0]} also matches"
            )
        return not others

    unused_components, used_components = set[str](), set[str]()
    for name, template in composable.items():
        own_components = set(template.get("composed_of", ())).intersection(components)
        if not (own_components and is_removable(name, template)):
            used_components |= own_components
            continue
        unused_components |= own_components
        restored = strip_dates(template)
        restored["composed_of"] = [part for part in template["composed_of"] if part not in own_components]
        others = [other for key, other in composable.items() if key != name]
        if name.endswith(NAME_SUFFIX) and _get_content(restored) in map(_get_content, [{}, *others]):
            cleanup.add_change(f"delete the template {name}", _delete_copy, engine, name, restored, cleanup)
            continue
        description = f"take the `dupe` mapping out of the template {name}"
        cleanup.add_change(description, api.put_index_template, engine, name, restored)
        if name.endswith(NAME_SUFFIX):
            cleanup.remaining.append(f"the template {name}, which has settings that no other template has")
    # An interrupted run may have left a component that no template uses.
    names = {build_template_name(layout.name), *map(_get_component_name, _select_own(layout, composable))}
    for name in sorted((unused_components | names.intersection(components)) - used_components):
        description = f"delete the component template {name}"
        cleanup.add_change(description, delete_template, engine, "_component_template", name)
    for name, template in legacy.items():
        has_config = CONFIG_KEY in template.get("mappings", {}).get("_meta", ())
        if name.endswith(NAME_SUFFIX) and has_config and is_removable(name, template):
            cleanup.add_change(f"delete the template {name}", delete_template, engine, "_template", name)
    return cleanup


def plan_alias_removal(engine: Engine, layout: Layout) -> Cleanup:
    """A restored snapshot also has the write alias of the index that it was taken from."""
    cleanup = Cleanup()
    for index in layout.indices:
        for alias, definition in index.aliases.items():
            if ".esdupe-" in alias and definition.get("is_hidden"):
                description = f"delete the hidden write alias of {index.name}"
                cleanup.add_change(description, delete_alias, engine, index.name, alias)
    return cleanup


def plan_state_removal(engine: Engine, layout: Layout) -> Cleanup:
    """`_meta` goes last: until then it marks the removal as unfinished."""
    cleanup = Cleanup()
    documents = engine.run(state.list_state_documents())
    scopes = {scope for scope in {document.scope for document in documents} if _owns(engine, layout, scope)}
    for kind, group in groupby((each for each in documents if each.scope in scopes), attrgetter("kind")):
        addresses = [state.StateDocument(kind, document.scope, document.key) for document in group]
        description = f"delete its {kind} state in {state.STATE_INDEX} (documents: {len(addresses):,})"
        cleanup.add_change(description, _delete_state_documents, engine, addresses)
    uuids = [index.uuid for index in layout.indices]
    if delete_snapshots(engine, uuids, dry_run=True):
        cleanup.add_change(f"delete its Bloom filters in {FILTER_INDEX}", delete_snapshots, engine, uuids)
    for index in layout.indices:
        if index.state.config or index.state.checkpoints:
            description = f"delete the checkpoints and profile backup of {index.name} in {state.STATE_INDEX}"
            cleanup.add_change(description, engine.run, state.delete_state(index.uuid))
    for index in layout.indices:
        meta = {key: value for key, value in index.meta.items() if key not in (CONFIG_KEY, PROGRESS_KEY)}
        if meta != index.meta:
            description = f"delete `_meta.esdupe` of {index.name}"
            cleanup.add_change(description, api.put_mapping, engine, index.name, {"_meta": meta})
    return cleanup


def _list_names(layout: Layout) -> set[str]:
    return {layout.name, *(index.data_stream or index.name for index in layout.indices)}


def _is_template_of(layout: Layout, patterns: list[str]) -> bool:
    """The future indices `posts-*` also belong to the name `posts`."""
    return any(
        any(fnmatchcase(name, pattern) for name in _list_names(layout))
        or fnmatchcase(pattern, layout.name)
        or build_template_name(pattern) == build_template_name(layout.name)
        for pattern in patterns
    )


def _select_own(layout: Layout, templates: dict[str, _Template]) -> list[str]:
    return [
        name for name, template in templates.items() if _is_template_of(layout, template["index_patterns"])
    ]


def _get_component_name(template_name: str) -> str:
    return template_name.removesuffix(NAME_SUFFIX) + NAME_SUFFIX


def _get_content(template: _Template) -> _Template:
    """Return what a copy of `template` for another pattern would share with it."""
    return {
        key: value
        for key, value in strip_dates(template).items()
        if key not in ("index_patterns", "priority") and value != []
    }


def _delete_copy(engine: Engine, name: str, restored: _Template, cleanup: Cleanup) -> None:
    try:
        delete_template(engine, "_index_template", name)
    except ServerError as error:
        if error.status != 400:
            raise
        api.put_index_template(engine, name, restored)
        cleanup.remaining.append(f"the template {name}, without the `dupe` mapping: {error}")


def _find_other_indices(engine: Engine, layout: Layout, name: str) -> list[str]:
    """Return the enriched indices of `name` that are not in `layout`."""
    own_names = {index.name for index in layout.indices}
    indices = engine.run(resolve_indices(name)).enriched_indices
    return [index.name for index in indices if index.name not in own_names]


def _owns(engine: Engine, layout: Layout, scope: str) -> bool:
    """Return whether the `scope` of a state document describes `layout` and no other enriched index."""
    if scope == layout.name or any(scope in (index.uuid, index.name) for index in layout.indices):
        return True
    names = _list_names(layout).union(*(index.aliases for index in layout.indices))
    is_related = any(fnmatchcase(name, pattern) for name in names for pattern in scope.split(","))
    return is_related and not _find_other_indices(engine, layout, scope)


def _delete_state_documents(engine: Engine, documents: list[state.StateDocument]) -> None:
    for document in documents:
        engine.run(state.delete_state_document(document))
