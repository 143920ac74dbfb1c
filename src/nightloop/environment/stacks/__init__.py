"""Works out a project's set-up and checks from its manifests and lock files."""
