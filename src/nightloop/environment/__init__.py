"""What a project needs around it in a sandbox: set-up, checks, services, and the trial of those before a run."""
