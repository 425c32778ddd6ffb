from esdupe.ingest import enrich


def test_enrich_accepts_generator_that_reuses_one_dict():
    def generate_documents(row):
        for text in ("první zpráva", "něco jiného"):
            row["text"] = text
            yield row

    enriched = enrich(generate_documents({}))
    assert [document["dupe"]["tokens"] for document in enriched] == ["_prvni _zprava", "_neco _jineho"]
