import json

from tests.query.corpus import build_corpus_posts
from tests.stories.corpus import generate_wording
from tests.support.posts import write_jsonl


def test_top_by_story_lists_each_story_above_its_clusters(run_cli, tmp_path):
    texts = [*(generate_wording(0, wording) for wording in range(7)), *[generate_wording(1, 0)] * 3]
    command = "top", write_jsonl(tmp_path / "posts.jsonl", build_corpus_posts(*texts)), "--by", "story"
    result = run_cli(*command, env={"COLUMNS": "300"})
    _, story, *clusters, other_story = result.stdout.splitlines()
    assert story.split()[:2] == ["7", "7"]
    assert "7 clusters" in story
    assert ["└" in line for line in clusters] == [True] * 5
    assert other_story.rstrip().endswith(texts[-1])
    assert "all 8 clusters were considered" in result.stderr

    ranking = json.loads(run_cli(*command, "--json", "--depth", 3, "--size", 2).stdout)
    assert (ranking["considered"], ranking["complete"]) == (3, False)
    assert [(row["count"], len(row["clusters"])) for row in ranking["clusters"]] == [(3, 1), (2, 2)]
