from skill_mcp_server.cli import main

main()
