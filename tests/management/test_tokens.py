"""Tests that `token add` leaves the other lines of the token file as they are."""

from tests.support import write


def test_a_comment_with_a_line_separator_stays_one_line(world):
    comment = "# Pasted from the wiki:\u2028handbook"
    file = write(world.root / "tokens", f"{comment}\n")
    world.run("token", "add", "ada", "--token-file", file)
    assert file.read_text(encoding="utf-8").split("\n")[0] == comment
    assert world.run("token", "list", "--token-file", file).stdout == "ada\n"
