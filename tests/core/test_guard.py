import os

import pytest

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import confine
from tests.support import write


def test_a_folder_swapped_for_a_link_after_the_check_is_not_followed(tmp_path):
    root, outside = tmp_path / "root", write(tmp_path / "outside/file", "secret")
    write(root / "folder/file", "plain")
    target = confine(root / "folder/file", [root])
    (root / "folder").rename(root / "moved")
    (root / "folder").symlink_to(outside.parent)
    with pytest.raises(NotADirectoryError):
        target.open()
    with pytest.raises(NotADirectoryError):
        target.write(b"changed")
    assert outside.read_text() == "secret"


def test_a_sibling_whose_name_starts_alike_is_outside(tmp_path):
    assert confine(tmp_path / "root-2/file", [tmp_path / "root"]) is None
    assert confine(f"{tmp_path}/root/a\0b", [tmp_path / "root"]) is None


def test_a_named_pipe_is_refused_instead_of_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Error, match="not a regular file"):
        confine(tmp_path / "pipe", [tmp_path]).open()
