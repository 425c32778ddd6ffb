"""The options that say how records are read and enriched."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from esdupe.cli.options import Timezone, create_option_factory, split_comma_lists
from esdupe.config import DEFAULT_PROFILE, Fields
lazy from esdupe.files import ReadOptions

_field_option, _file_option, _profile_option, _image_option = map(
    create_option_factory, ("Fields", "Files", "Profile", "Images")
)


@dataclass(frozen=True)
class FieldOptions:
    text_field: Annotated[
        list[str] | None,
        _field_option(help="The field with the text; repeat it to join several. Default: detected."),
    ] = None
    id_field: Annotated[
        str | None, _field_option(help="The field with the document id. Default: detected.")
    ] = None
    time_field: Annotated[str | None, _field_option(help="The field with the time. Default: detected.")] = (
        None
    )
    author_field: Annotated[
        str | None, _field_option(help="The field with the author. Default: detected.")
    ] = None
    image_field: Annotated[
        str | None, _field_option(help="The field with an image path, base64 data or URL, or a list of them.")
    ] = None
    day_first: Annotated[
        bool | None, _field_option("--day-first/--month-first", help="How to read a date such as 01/02/2027.")
    ] = None
    timezone: Timezone = None
    link_field: Annotated[
        list[str] | None,
        _field_option(help="A field with the post's full links, which replace its short links; repeatable."),
    ] = None
    source: Annotated[
        str | None,
        _field_option(
            help="The kind of export, such as telegram or x, or generic for none. Default: detected."
        ),
    ] = None

    def build_fields(self) -> Fields:
        names = self.text_field or (), self.id_field, self.time_field, self.author_field, self.image_field
        return Fields(*names, self.day_first, self.timezone, self.link_field, self.source)


@dataclass(frozen=True)
class FileOptions:
    format: Annotated[
        str | None,
        _file_option(help="jsonl, json, csv, tsv, xlsx, parquet, feed, whatsapp or text. Default: detected."),
    ] = None
    encoding: Annotated[
        str | None, _file_option(help="The text encoding, such as cp1250. Default: detected.")
    ] = None
    sheet: Annotated[
        str | None, _file_option(help="The sheet of a workbook. Default: the one with a text column.")
    ] = None

    def build_read_options(self) -> ReadOptions:
        return ReadOptions(encoding=self.encoding, format=self.format, sheet=self.sheet)


@dataclass(frozen=True)
class ProfileOptions:
    threshold: Annotated[
        float | None,
        _profile_option(
            help=f"The minimum similarity to join a cluster. Default: {DEFAULT_PROFILE.threshold}."
        ),
    ] = None
    language: Annotated[
        list[str] | None,
        _profile_option(help="A language for --stopwords and --lemmas; repeatable. Default: cs, sk, en."),
    ] = None
    stopwords: Annotated[
        bool | None, _profile_option("--stopwords/--no-stopwords", help="Drop stop words.")
    ] = None
    lemmas: Annotated[
        bool | None, _profile_option("--lemmas/--no-lemmas", help="Compare the dictionary forms of words.")
    ] = None

    def get_overrides(self) -> dict[str, Any]:
        """Return the attributes of `Profile` that were passed."""
        languages = split_comma_lists(self.language) or None
        values = {
            "threshold": self.threshold,
            "languages": languages,
            "stopwords": self.stopwords,
            "lemmas": self.lemmas,
        }
        return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class ImageOptions:
    image_root: Annotated[
        Path | None,
        _image_option(
            help="The directory that image paths must stay inside. Default: the input file's directory."
        ),
    ] = None
    image_host: Annotated[
        list[str] | None, _image_option(help="A host that image URLs may name; repeatable.")
    ] = None


def build_enrichment_arguments(
    fields: FieldOptions, profile: ProfileOptions, images: ImageOptions
) -> dict[str, Any]:
    """Return the keyword arguments that `Index`, `enrich_files` and `rank_files` have in common."""
    return {
        "fields": fields.build_fields(),
        "profile": profile.get_overrides(),
        "image_root": images.image_root,
        "image_hosts": images.image_host or (),
    }
