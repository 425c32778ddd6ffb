"""The notices that say how an input was read."""

from collections.abc import Callable, Sequence

from esdupe.config import Fields
from esdupe.records.batch import Batch
from esdupe.records.columns import extract_time_values
from esdupe.records.sources.registry import get_source


class ExtractionNotifier:
    """The notices about one input, each of which is sent once."""

    def __init__(self, notify: Callable[[str], None], is_checking_times: bool) -> None:
        self.skipped_count = 0
        self._notify = notify
        self._reported_fields: Fields | None = None
        self._is_checking_times = is_checking_times
        self._record_count = 0
        self._has_text = False

    def report_fields(self, origin: str, fields: Fields, has_envelope_ids: bool) -> None:
        """Report `fields` if they have changed."""
        if fields == self._reported_fields:
            return
        self._reported_fields = fields
        source = get_source(fields)
        phrases = [f"source {source.name!r}"] if source else []
        if fields.text and not (source and fields.text == source.text):
            phrases.append(f"text from {_format_names(fields.text)}")
        id_field = "_id" if has_envelope_ids and not (source and source.get_scoped_id) else fields.id
        names = {"id": id_field, "time": fields.time, "author": fields.author, "image": fields.image}
        phrases += [f"{role} from {name!r}" for role, name in names.items() if name]
        if fields.links:
            phrases.append(f"links from {_format_names(fields.links)}")
        self._notify(f"{origin}: {', '.join(phrases) or 'no text, id, time or author field'}")

    def report_invalid_time(self, batch: Batch) -> None:
        """Report the input's first time value that could not be parsed."""
        time_field = batch.fields.time
        if not (self._is_checking_times and time_field and None in batch.times):
            return
        for row, value in enumerate(extract_time_values(batch.documents, batch.fields)):
            if batch.times[row] is None and value is not None and str(value).strip():
                self._is_checking_times = False
                self._notify(
                    f"{batch.get_location(row)}: {str(value)[:60]!r} in {time_field!r} is not a time "
                    "in a supported format; such records are kept without a time"
                )
                return

    def count_texts(self, batch: Batch) -> None:
        self._record_count += len(batch)
        self._has_text = self._has_text or any(map(str.strip, batch.texts))

    def report_totals(self, origin: str, fields: Fields) -> None:
        """Report what is known only at the end of the input."""
        if self.skipped_count:
            self._notify(f"{origin}: skipped the records that are not posts: {self.skipped_count:,}")
        if self._record_count and fields.text and not (self._has_text or fields.image):
            self._notify(
                f"{origin}: the text field {_format_names(fields.text)} is empty in every record; "
                "specify another with `fields.text`"
            )


def _format_names(names: Sequence[str]) -> str:
    return " + ".join(map(repr, names))
