"""`python -m hpcplane`, for when the script is not on the PATH."""

from hpcplane.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
