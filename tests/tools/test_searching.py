import json
import os
import re
import threading

import anyio
import pytest
from anyio.to_thread import current_default_thread_limiter

from skill_mcp_server.search.store import Store
from tests.support import PATIENCE, write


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


async def test_it_forgives_typing_errors_and_says_so(session):
    text = await session.ok("search_skills", query="kuberntes docuemnts", limit=1)
    assert text.startswith("- deploy:")
    assert text.endswith('Read "kuberntes" as "kubernetes", "docuemnts" as "documents".')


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


async def test_symbols_in_names_count_and_only_real_exclusions_are_left_out(world):
    descriptions = {
        "plain": "Write C.",
        "sharp": "Write C#.",
        "plus": "Write C++17.",
        "boot": "For a container that does not start, or crashes.",
        "bills": "Pays bills. Do not use for tax invoices. Does not file returns.",
    }
    for name, description in descriptions.items():
        world.skill(name, description=f'"{description}"')
    world.skill(os.fsdecode(b"caf\xe9/latte"), description="Foams milk.")
    expected = {"c": ["plain"], "用C#": ["sharp"], "csharp": ["sharp"], "C++": ["plus"], "crashes": ["boot"]}
    expected |= {"tax invoices": [], "file returns": [], "milk": ["latte"]}
    async with world.serve() as session:
        hits = {query: (await session.result("search_skills", {"query": query})).text for query in expected}
    assert {query: re.findall(r"^- (\w+):", text) for query, text in hits.items()} == expected


async def test_it_says_which_language_to_try_and_which_category_it_took(session):
    assert "Try it in English" in await session.ok("search_skills", query="Привет всем")
    assert "Searched within office/forms." in await session.ok("search_skills", query="pdf", category="forms")


def test_hits_that_hold_a_secret_are_masked_and_not_lost(world, monkeypatch):
    world.skill("a", description="Ships a container.")
    monkeypatch.setenv("SHIP_KEY", "container")
    printed = world.run("search", "ships", "--skills", "library", "--allow-env", "SHIP_KEY", "--json").stdout
    assert json.loads(printed) == {"hits": [{"id": "a", "description": "Ships a *********."}]}


async def test_searches_that_wait_for_the_index_hold_up_no_other_call(world, monkeypatch):
    world.skill("pdf", description="Merges documents.")
    released = threading.Event()
    update = Store.update

    def update_once_released(store, documents):
        released.wait(PATIENCE)
        return update(store, documents)

    monkeypatch.setattr(Store, "update", update_once_released)
    searches = int(current_default_thread_limiter().total_tokens) + 10
    answers = []

    async def search():
        answers.append((await session.result("search_skills", {"query": "merge"})).text)

    async with world.serve() as session, anyio.create_task_group() as tasks:
        for _ in range(searches):
            tasks.start_soon(search)
        await anyio.wait_all_tasks_blocked()
        assert "Follow these steps." in await session.ok("load_skill", skill="pdf")
        assert "- pdf:" in await session.ok("search_skills")
        assert answers == []
        released.set()
    assert answers == ["- pdf: Merges documents."] * searches
