import pytest

from skill_mcp_server.config.settings import default_config, load_settings
from skill_mcp_server.core.errors import SettingsError
from tests.support import write


def test_a_flag_beats_a_variable_which_beats_the_file(world):
    write(default_config(), "max-tools = 1\ntimeout = 1\nrefresh = 1")
    settings = load_settings({"max_tools": "3"}, {"SKILL_MCP_MAX_TOOLS": "2", "SKILL_MCP_TIMEOUT": "2"})
    assert (settings.max_tools, settings.timeout, settings.refresh) == (3, 2, 1)


def test_a_list_in_a_variable_is_comma_separated(world):
    settings = load_settings({}, {"SKILL_MCP_PIN": "a, b,", "SKILL_MCP_READ_ONLY": "yes", "SKILL_MCP_MAX_TOOLS": "all"})
    assert (settings.pin, settings.read_only, settings.max_tools) == (("a", "b"), True, None)


def test_a_config_file_in_the_working_directory_is_ignored(world):
    write(world.root / "config.toml", 'sandbox = "none"')
    assert load_settings({}, {}).sandbox == "auto"


def test_paths_in_the_file_start_at_its_folder(world):
    config = write(world.root / "etc/c.toml", 'workspace = "work"\nallow_read = "~/docs"\nskills = ["../library"]')
    settings = load_settings({"config": config}, {})
    assert (settings.workspace, settings.allow_read) == (world.root / "etc/work", (world.home / "docs",))
    world.skill("found")
    assert "found" in world.run("list", "--config", config).stdout


@pytest.mark.parametrize(
    "data",
    [
        '\ufeffpin = ["é"]\r\n'.encode(),
        'pin = ["é"]'.encode("utf-16"),
        'pin = ["é"]'.encode("cp1252"),
        'pin\xa0=\xa0["é"]'.encode(),
        '```toml\npin = ["é"]\n```\n'.encode(),
    ],
)
def test_the_file_is_read_however_it_was_saved(world, data):
    write(default_config(), data)
    assert load_settings({}, {}).pin == ("é",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-tool = 3", 'unknown key "max-tool". Nearest: max-tools'),
        ('timeout = "soon"', "must be a number of seconds"),
        ('watch = "often"', "one of auto, poll, off"),
        ("a = ", "not valid TOML.*line 1|not valid TOML.*end of document"),
        ('[skill.a]\nnet = "false"', "must be true or false"),
        ("[skill.a]\nnets = true", "Nearest: net"),
        ("version = 2", "format version 2"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(world, text, message):
    write(default_config(), text)
    with pytest.raises(SettingsError, match=message):
        load_settings({}, {})
