"""The command that corrects rankings: curate."""

from typing import Annotated, Literal

from typer import Argument, Option

from esdupe.cli.options import AsJson, IndexName, ShowQuery
from esdupe.cli.output import print_json, print_notice
from esdupe.cli.result_tables import print_corrections
from esdupe.cli.server_options import ServerOptions
from esdupe.errors import InputError
from esdupe.query.results import CorrectionBy

Action = Literal["mute", "unmute", "label", "merge", "unmerge", "list"]


def run_curate(
    action: Annotated[
        Action, Argument(metavar="ACTION", help="mute, unmute, label, merge, unmerge or list.")
    ],
    index: IndexName,
    server: ServerOptions,
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="[ID]...", help="Ids or links from `esdupe top`. For label, one id and its label."),
    ] = None,
    by: Annotated[
        CorrectionBy | None, Option(help="What the ids identify. Default: cluster, or all for list.")
    ] = None,
    as_json: AsJson = False,
    show_query: ShowQuery = False,
) -> None:
    """Mute, label or merge rows of the rankings, undo that, or list the corrections. No post changes.

    `merge` counts the other rows under the first. `unmerge` splits a merged row, or takes one member out of
    it. An empty label removes the label.
    """
    ids, row_by = arguments or [], by or "cluster"
    if action == "label" and len(ids) != 2:
        raise InputError('label takes one id and the label in quotes; "" removes the label')
    if bool(ids) == (action == "list"):
        raise InputError("list takes no id" if ids else f"{action} needs an id from `esdupe top`")
    with server.open_index(index, show_query) as client:
        match action:
            case "mute":
                corrections = client.mute_rows(ids, by=row_by)
            case "unmute":
                corrections = client.unmute_rows(ids, by=row_by)
            case "label":
                corrections = client.label_row(ids[0], ids[1], by=row_by)
            case "merge":
                corrections = client.merge_rows(ids, by=row_by)
            case "unmerge":
                corrections = client.unmerge_rows(ids, by=row_by)
            case "list":
                corrections = client.list_corrections(by=by)
    if as_json:
        print_json({"corrections": corrections})
    elif corrections:
        print_corrections(corrections)
    else:
        print_notice(f"{index} has no corrections{f' by {by}' if by else ''}")
