# The image of Docker and Podman sandboxes. Any base with apt will do.
ARG BASE=debian:trixie-slim
FROM ${BASE}
USER root

# A base that brings its own Python or Node keeps it.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      build-essential ca-certificates curl git jq less pkg-config procps ripgrep unzip xz-utils \
      $(command -v pip3 >/dev/null || echo python3 python3-dev python3-pip python3-venv python-is-python3) \
      $(command -v npm >/dev/null || echo nodejs npm) \
 && rm -rf /var/lib/apt/lists/*

ARG CLAUDE=2.1.358
ARG CODEX=0.177.4
ARG GEMINI=0.72.0
ARG NPM_REGISTRY=
# certificates.pem is optional, for networks that inspect TLS. COPY needs one file that is sure to exist.
COPY Dockerfile certificates.pe[m] /usr/local/share/nightloop/
RUN export NODE_EXTRA_CA_CERTS="$(ls /usr/local/share/nightloop/*.pem 2>/dev/null || echo "$NODE_EXTRA_CA_CERTS")" \
 && if node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; then gemini="@google/gemini-cli@$GEMINI"; \
    else echo "WARNING: Gemini CLI is left out, as it needs Node 20 and this base has $(node --version)."; fi \
 && npm install --global --prefix /usr/local --cache /tmp/npm --no-fund --no-audit ${NPM_REGISTRY:+--registry "$NPM_REGISTRY"} \
      "@anthropic-ai/claude-code@$CLAUDE" "@openai/codex@$CODEX" $gemini \
 && claude --version \
 && rm -rf /tmp/*

# Sandboxes run with the caller's uid, and some tools insist that it has a name.
ARG UID=1000
RUN getent passwd "$UID" >/dev/null || useradd --no-log-init --uid "$UID" "agent$UID"
USER $UID
