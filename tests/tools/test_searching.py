import re

import pytest

from tests.support import write


@pytest.fixture
async def session(world):
    world.skill("office/pdf", description="Fill in and merge documents.", body="Handles watermarks too.")
    world.skill("office/forms/pdf-expert", description="PDF, PDF and more PDF documents.", body="pdf " * 50)
    world.skill("office/weekly", description="把网页内容整理成中文周报")
    world.skill("dev/minutes", description="会議の議事録を作成します")
    world.skill(
        "dev/deploy",
        description="Ship documents. " * 100,
        header="tags: [kubernetes]\nrequires: {bins: [no-such-program]}",
    )
    write(
        world.skills / "poem.yaml",
        "name: poem\ndescription: Verses.\nparameters: {topic: {required: true}, x: {}}\nprompt: x",
    )
    async with world.serve() as session:
        yield session


async def found(session, query, **more):
    return re.findall(r"(?m)^- ([\w-]+):", await session.ok("search_skills", query=query, **more))


async def test_it_finds_by_body_keyword_stem_and_script(session):
    queries = {
        "watermark": "pdf",
        "Kubernetes": "deploy",
        "merging": "pdf",
        "帮我写周报": "weekly",
        "議事録がほしい": "minutes",
    }
    assert {query: (await found(session, query))[0] for query in queries} == queries


async def test_an_exact_name_comes_first_and_syntax_is_plain_text(session):
    assert await found(session, "PDF") == ["pdf", "pdf-expert"]
    assert await found(session, 'title:(watermark* AND "^~[ -NOT\\') == ["pdf"]
    assert await found(session, "watermark " + "lorem ipsum " * 50_000) == ["pdf"]


async def test_hits_are_short_and_say_what_is_needed(session):
    assert await session.ok("search_skills", query="verses") == "- poem: Verses. Requires: topic (string)."
    hit = await session.ok("search_skills", query="ship")
    assert len(hit) < 400
    assert hit.endswith("[Cannot run here without no-such-program.]")


async def test_categories_are_browsed_and_searched_within(session):
    assert "* dev (2)\n* office (3)" in await session.ok("search_skills")
    assert "* office/forms (1)" in await session.ok("search_skills", category="Office")
    assert sorted(await found(session, "documents", category="office")) == ["pdf", "pdf-expert"]
    assert await found(session, "documents", category="forms", limit="1") == ["pdf-expert"]
    assert "Nearest: office" in await session.fails("search_skills", category="ofice")


async def test_when_nothing_fits_it_says_so_and_offers_the_categories(session):
    text = await session.ok("search_skills", query="zebra")
    assert text.startswith('No skill fits "zebra"')
    assert "* office (3)" in text


async def test_it_follows_an_edit(world, session):
    assert await found(session, "watermark") == ["pdf"]
    world.skill("office/pdf", description="Now about zebras.")
    await session.until(lambda snapshot: "zebras" in snapshot.skills["pdf"].meta.description)
    assert await found(session, "zebra") == ["pdf"]
