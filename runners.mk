# The real test runners that the readers in verify/test_results are tested against.
# Left to itself Vitest takes Vite 7, which needs a later Node than the 18 of Debian 12.
NODE_RUNNERS = jest@30.2.0 vitest@3.2.4 vite@6.4.1 yarn@1.22.22

.PHONY: runners

runners: .tools/runners/installed
	@PATH=/usr/bin:/bin scripts/need.sh go:golang-go cargo:cargo ctest:cmake cc:gcc

.tools/runners/installed: runners.mk
	@scripts/need.sh node:nodejs npm:npm
	@echo "Installing Jest, Vitest and Yarn in .tools"
	mkdir -p .tools/runners
	npm install --prefix .tools/runners --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
		--loglevel error $(NODE_RUNNERS) >/dev/null
	touch $@
