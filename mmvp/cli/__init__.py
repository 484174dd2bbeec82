"""Arguments and printing. Heavy imports are deferred, so that `--help` is fast."""
