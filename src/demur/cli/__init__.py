"""The command line. Commands import their work when run, so `--help` stays quick."""
