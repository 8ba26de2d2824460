services:
  skills:
    build:
      context: .
      target: server # or office, with LibreOffice, Poppler and pandoc
    ports: ["8000:8000"]
    environment:
      SKILL_MCP_TOKEN: ${SKILL_MCP_TOKEN:?set it to a long random token}
      SKILL_MCP_PUBLIC_URL: ${SKILL_MCP_PUBLIC_URL:-}
      SKILL_MCP_WATCH: poll # A bind mount may send no file events.
    volumes:
      - ${SKILLS_DIR:-./skills}:/skills:ro
      - data:/data
      - cache:/cache
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
  cache:
