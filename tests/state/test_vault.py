"""Tests the key with which stored values are encrypted."""

import errno
import os

from skill_mcp_server.state.vault import Vault


def test_the_key_is_made_on_a_disk_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    sealed = Vault(tmp_path).seal("the value", purpose="KEY")
    assert Vault(tmp_path).open(sealed, purpose="KEY") == "the value"
    assert os.listdir(tmp_path / "keys") == ["vault-v1"]
