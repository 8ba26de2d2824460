"""How each real host is run offline: its program, its variables, its configuration and its command line."""

import json
import os
import subprocess
from pathlib import Path

from checks.hosts.scripted_model import DONE, Model
from tests.support import COMMAND, write

INSTALLED = Path(os.environ["HOSTS_DIR"])
MODULES = INSTALLED / "node_modules"
MACHINE = "arm64" if os.uname().machine == "aarch64" else "x64"
KEY = "dummy-key-for-a-scripted-model"


class Host:
    """A host with a home and a project folder of its own. It gets none of the caller's variables."""

    name = prefix = file = ""
    program = approval = ()

    def __init__(self, folder):
        self.folder = folder
        self.home, self.project = folder / "home", folder / "project"
        for each in (self.home, self.project, folder / "tmp"):
            each.mkdir()
        self.model = Model([], self.prefix)
        self.env = {"HOME": str(self.home), "PATH": f"{INSTALLED}/node/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.env |= {"TMPDIR": str(folder / "tmp"), "TERM": "xterm-256color"}
        self.configure()

    def call(self, tool, **arguments):
        """The step by which this host's model calls a tool of the server."""
        return tool, arguments

    def write(self, path, content):
        write(self.home / path, content if isinstance(content, str) else json.dumps(content, indent=1))

    def execute(self, *command):
        with open(self.folder / "output.txt", "w+") as output:  # Not a pipe: a daemon may hold that open.
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            done = subprocess.run(command, env=self.env, cwd=self.project, timeout=180, **streams)
            output.seek(0)
            assert done.returncode == 0, output.read()

    def install(self, *arguments):
        self.execute(COMMAND, "install", self.name, *map(str, arguments))

    def ask(self, *steps, approve=True):
        """Has the model take the steps. No flag makes the host wait for the server: the entry has to do that."""
        self.model.steps, self.model.turns = list(steps), []
        self.execute(*self.program, *self.headless("Go."), *(self.approval if approve else ()))


class Claude(Host):
    name, prefix, file = "claude-code", "mcp__skills__", ".claude.json"
    program = (MODULES / f"@anthropic-ai/claude-code-linux-{MACHINE}/claude",)
    approval = (
        "--allowedTools",
        "mcp__skills",
    )
    pointer = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"

    def configure(self):
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": KEY}
        self.env |= dict.fromkeys(
            [
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                "DISABLE_AUTOUPDATER",
                "DISABLE_TELEMETRY",
                "DISABLE_ERROR_REPORTING",
            ],
            "1",
        )
        first_start = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        self.write(self.file, first_start | {"projects": {str(self.project): {"hasTrustDialogAccepted": True}}})

    def headless(self, prompt):
        return ["-p", prompt]

    def allow_always(self, terminal):
        """Answers the form that is on the screen."""
        terminal.press("Right", until="◯ deny")
        terminal.press("Down", until=f"{self.pointer} ◯ once")
        terminal.press("Down", until=f"{self.pointer} ◯ always")
        terminal.press("Enter", until=f"{self.pointer} Accept")
        terminal.press("Enter", until=DONE)


class Codex(Host):
    name, prefix, file = "codex", "", ".codex/config.toml"
    program = (str(MODULES / ".bin/codex"),)
    approval = (
        "-c",
        'mcp_servers.skills.default_tools_approval_mode="approve"',
    )
    pointer = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"

    def call(self, tool, **arguments):
        """The default models reach MCP tools only from JavaScript, and must pass the result on themselves."""
        result = f"await tools.mcp__skills__{tool.replace('-', '_')}({json.dumps(arguments)})"
        return "exec", f"for (const c of ({result}).content) c.type === 'image' ? image(c) : text(c.text)"

    def configure(self):
        self.env["SCRIPTED_KEY"] = KEY
        self.write(
            self.file,
            f"""model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, apps = false, daemon_auto_start = false, daemon_updates = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."{self.project}"]
trust_level = "trusted"
""",
        )

    def headless(self, prompt):
        return ["exec", "--skip-git-repo-check", prompt]

    def allow_always(self, terminal):
        """Answers the form that is on the screen."""
        terminal.press("Down", until=f"{self.pointer} 2. once")
        terminal.press("Down", until=f"{self.pointer} 3. always")
        terminal.press("Enter", until=DONE)


class Gemini(Host):
    name, prefix, file = "gemini", "mcp_skills_", ".gemini/settings.json"
    program = (
        str(MODULES / ".bin/gemini"),
        "-m",
        "gemini-3-pro-preview",
    )  # A named model: no routing request.
    approval = (
        "--approval-mode",
        "yolo",
    )

    def configure(self):
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": KEY, "GEMINI_CLI_NO_RELAUNCH": "1"}
        self.write(
            self.file,
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "telemetry": {"enabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            },
        )
        self.write(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def headless(self, prompt):
        return ["-p", prompt]


class OpenCode(Host):
    name, prefix, file = "opencode", "skills_", ".config/opencode/opencode.json"
    program = (MODULES / f"opencode-linux-{MACHINE}/bin/opencode",)
    approval = ()

    def configure(self):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
        self.env |= {f"OPENCODE_DISABLE_{each}": "1" for each in off} | {"npm_config_offline": "true"}
        provider = {"anthropic": {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}}}
        self.write(self.file, {"model": "anthropic/claude-sonnet-4-5", "provider": provider, "share": "disabled"})

    def headless(self, prompt):
        return ["run", "--pure", "--title", "check", prompt]


HOSTS = {host.name: host for host in (Claude, Codex, Gemini, OpenCode)}
