ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY requirements-image.lock /src/
RUN python3 -m venv /opt/server \
    && /opt/server/bin/pip install --no-cache-dir --require-hashes -r /src/requirements-image.lock
COPY pyproject.toml README.md /src/
COPY skill_mcp_server /src/skill_mcp_server
COPY skills /src/skills
RUN /opt/server/bin/pip install --no-cache-dir --no-deps /src

FROM python AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl git jq nodejs npm openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home skills \
    && install -d -o skills -g skills /data /cache \
    && ln -s /opt/server/bin/skill-mcp-server /usr/local/bin/
COPY --from=build /opt/server /opt/server
COPY skills /skills
ENV SKILL_MCP_SKILLS=/skills \
    SKILL_MCP_HTTP=0.0.0.0:8000 \
    XDG_CONFIG_HOME=/data/config \
    SKILL_MCP_WORKSPACE=/data/workspaces \
    SKILL_MCP_STATE_DIR=/data/state \
    SKILL_MCP_CACHE_DIR=/cache/server \
    UV_CACHE_DIR=/cache/uv \
    npm_config_cache=/cache/npm
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:8000/healthz"]
ENTRYPOINT ["skill-mcp-server"]
CMD ["serve"]

FROM runtime AS office
USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-liberation libreoffice-calc libreoffice-impress \
        libreoffice-writer pandoc poppler-utils \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

# The last stage is the default.
FROM runtime AS server
