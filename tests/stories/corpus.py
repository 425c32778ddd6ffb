"""Generated stories: each has several wordings, which share most words but are separate clusters."""

import random

from tests.query.corpus import HOUR, START, generate_sentence


def generate_wording(story, wording):
    """Keep 12 of the story's 14 words, shuffled, and add 3 others."""
    words = random.Random(f"{story} {wording}").sample(generate_sentence(f"story {story}").split(), 12)
    return f"{' '.join(words)} {generate_sentence(f'wording {story} {wording}', 3)}"


def generate_story_posts(seed, count, story_count=12):
    rng, posts = random.Random(seed), []
    for n in range(count):
        story = min(rng.randrange(story_count), rng.randrange(story_count))
        post = {
            "id": str(n),
            "text": generate_wording(story, rng.randrange(1 + story % 4)),
            "created_at": START + rng.randrange(96) * HOUR + n,
            "author": f"account_{rng.randrange(2 + 7 * story % 11)}",
            "source": rng.choice(["web", "forum"]),
            "likes": rng.randint(-3, 4 * story),
            "story": story,
        }
        posts.append({name: value for name, value in post.items() if name != "author" or rng.random() < 0.9})
    return posts
