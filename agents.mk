AGENT_PACKAGES = @openai/codex@0.177.4 @google/gemini-cli@0.72.0 gemini-mcp-tool@1.1.8

.PHONY: agents

agents: .tools/agents/installed

.tools/agents/installed: agents.mk
	@scripts/need.sh node:nodejs npm:npm
	mkdir -p .tools/agents .tools/bin
	npm install --prefix .tools/agents --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
		--loglevel error $(AGENT_PACKAGES)
	for name in codex gemini gemini-mcp; do ln -sf ../agents/node_modules/.bin/$$name .tools/bin/; done
	touch $@
