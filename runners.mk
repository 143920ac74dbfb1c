# The real test runners that the readers in verify/test_results are tested against.
NODE_RUNNERS = jest@30.2.0 vitest@3.2.4

.PHONY: runners

runners: .tools/runners/installed
	@PATH=/usr/bin:/bin scripts/need.sh go:golang-go cargo:cargo ctest:cmake cc:gcc

.tools/runners/installed: runners.mk
	@scripts/need.sh node:nodejs npm:npm
	mkdir -p .tools/runners
	npm install --prefix .tools/runners --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
		--loglevel error $(NODE_RUNNERS)
	touch $@
