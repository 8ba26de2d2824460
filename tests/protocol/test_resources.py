import base64
import hashlib

import pytest
from mcp.extensions.skills.types import GET_SKILL, LIST_SKILLS, READ_RESOURCE_DIRECTORY
from mcp.shared.exceptions import MCPError

from skill_mcp_server.core import limits
from tests.support import write


async def ask(session, method, **params):
    return await session.client.request(method, method.params_type(**params))


async def test_the_extension_lists_exact_bytes_and_leaves_out_only_what_it_cannot_carry(world):
    world.skill(
        "good",
        {"a b/é.md": b"\xef\xbb\xbfone\r\n", "logo.bin": b"\xff\0", ".env": "K=1"},
        header="when: 2026-01-02\nn: 1.10",
    )
    world.skill("loose", description="Use when: it is not YAML")
    world.skill("many", {f"{number}": "" for number in range(512)})
    write(world.skills / "p.yaml", "name: p\ndescription: d\nprompt: x")
    async with world.serve(skills=[f"t={world.skills}"]) as session:
        [skill] = (await ask(session, LIST_SKILLS)).skills
        assert skill == (await ask(session, GET_SKILL, uri="skill://t-good/good/SKILL.md")).skill
        assert (skill.frontmatter["when"], skill.frontmatter["n"], len(skill.resources)) == ("2026-01-02", 1.1, 3)
        for resource in skill.resources:
            [content] = (await session.client.read_resource(resource.uri)).contents
            data = content.text.encode() if hasattr(content, "text") else base64.b64decode(content.blob)
            assert f"sha256:{hashlib.sha256(data).hexdigest()}" == resource.digest
        children = (await ask(session, READ_RESOURCE_DIRECTORY, uri="skill://t-good/good")).resources
        assert {each.name: each.mime_type for each in children}["a b"] == "inode/directory"

        resources = (await session.client.list_resources()).resources
        assert [each.name for each in resources] == ["t-good", "t-loose", "t-many", "t-p"]
        assert all([(await session.client.read_resource(each.uri)).contents[0].text for each in resources])
        for uri in (
            "skill://t-good/good/.env",
            "skill://t-good/good/%2e%2e/loose/SKILL.md",
            "skill://nope/SKILL.md",
            "file:///etc/passwd",
        ):
            with pytest.raises(MCPError, match="Resource not found"):
                await session.client.read_resource(uri)


async def test_long_lists_come_in_pages(world, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", 400)
    for number in range(9):
        world.skill(f"s{number}")
    async with world.serve() as session:
        pages = [await session.client.list_prompts()]
        while pages[-1].next_cursor:
            pages.append(await session.client.list_prompts(cursor=pages[-1].next_cursor))
    assert len(pages) > 1
    assert [prompt.name for page in pages for prompt in page.prompts] == [f"s{number}" for number in range(9)]


async def test_a_main_file_that_became_a_link_out_is_not_served(world):
    main = world.skill("a") / "SKILL.md"
    async with world.serve(watch="off") as session:
        main.unlink()
        main.symlink_to(write(world.home / "diary.md", "private"))
        with pytest.raises(MCPError, match="outside the source"):
            await session.client.read_resource("skill://a/SKILL.md")
