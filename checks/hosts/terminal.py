"""Runs a host as a person would, in a terminal. tmux draws the screen."""

import subprocess
import time
from contextlib import contextmanager

PATIENCE_SECONDS = 60


class Terminal:
    """Is one window, in a tmux server of its own."""

    def __init__(self, host):
        self._host = host

    def tmux(self, *words):
        command = ["tmux", "-f", "/dev/null", "-S", "../tmux", *words]  # A socket's path has to be short.
        done = subprocess.run(command, env=self._host.env, cwd=self._host.project, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def press(self, key, *, until):
        """Codex drops a key that comes just as a form appears, so one without effect is pressed again."""
        self.tmux("send-keys", key)
        try:
            self.wait_for(until, seconds=5)
        except AssertionError:
            self.tmux("send-keys", key)
            self.wait_for(until)

    def wait_for(self, text, seconds=PATIENCE_SECONDS):
        """Returns the screen once it shows the text, on one line or wrapped."""
        deadline = time.monotonic() + seconds
        while True:
            screen = self.tmux("capture-pane", "-p")
            if text in " ".join(screen.split()):
                return screen
            assert time.monotonic() < deadline, f"{text!r} did not appear on this screen:\n{screen}"
            time.sleep(0.1)  # tmux has no event for a change of the screen.


@contextmanager
def in_terminal(host, *steps, flags=()):
    """Starts the host in a window of the usual size, where its model takes the steps."""
    host.model.steps, host.model.turns = list(steps), []
    terminal = Terminal(host)
    terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", *host.program, "Go.", *host.approval, *flags)
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")
