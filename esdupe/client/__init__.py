"""`Index`, which has every operation on one index."""

from esdupe.client.analyses import AnalysisMethods
from esdupe.client.jobs import JobMethods
from esdupe.query.curation.methods import CorrectionMethods


class Index(JobMethods, AnalysisMethods, CorrectionMethods):
    """An index, alias, data stream or pattern, to write to and to query.

    It is thread-safe, and caches its own writes until searches see them, so keep one for the process.

    Args:
        client: A URL, an `Elasticsearch` or `OpenSearch` client, or the result of `esdupe.engine.connect`.
        name: The index, alias, data stream or pattern.
        fields: The fields to read. The first write stores them; unset ones are detected.
        profile: A `Profile`, or a dict of the attributes that differ from the stored or default one.
        shards: The number of shards of an index that esdupe creates.
        window: How far back look-ups reach, such as "30d". By default there is no limit.
        write_to: The index that takes new documents, if `name` is a pattern.
        image_root: The directory that image paths must stay inside.
        image_hosts: The hosts that image URLs may name.
        batch_size: The maximum number of new documents that are enriched and written together.

    Raises:
        InputError: An argument is invalid. Nothing is sent to the server yet.
    """
