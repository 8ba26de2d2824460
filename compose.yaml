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
      SKILL_MCP_DATABASE: postgresql://skills@database/skills
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random password}
    depends_on:
      database: {condition: service_healthy}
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

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: skills
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random password}
    volumes:
      - records:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, skills]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  records:
  data:
  cache:
