"""Brings together all that is kept in the database."""

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.state.audit import Audit
from skill_mcp_server.state.database.batches import Batches
from skill_mcp_server.state.database.connection import Database
from skill_mcp_server.state.requests import Requests
from skill_mcp_server.state.team_grants import TeamGrants
from skill_mcp_server.state.usage import Usage
from skill_mcp_server.state.vault import Vault


class Records:
    """Costs nothing until it is used. Closing it writes what still waits."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings)
        self.vault = Vault(settings.state_dir)
        self.batches = Batches(self.database)
        self.usage = Usage(self.database, self.batches, enabled=not settings.no_stats)
        self.audit = Audit(self.database, self.batches)
        self.requests = Requests(self.database, self.vault)
        self.team_grants = TeamGrants(self.database, self.vault)

    def close(self) -> None:
        self.batches.close()
        self.database.close()
