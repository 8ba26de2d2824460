"""Gives each check a real host."""

import socket

import pytest

from checks.hosts.real_hosts import HOSTS


@pytest.fixture(params=HOSTS)
def host(request, tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "A real host must not reach the network."
    host = HOSTS[request.param](tmp_path)
    yield host
    host.model.shutdown()
    host.model.server_close()
