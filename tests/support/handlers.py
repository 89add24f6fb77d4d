from pathlib import Path

import hpcplane


def handlers():
    """The names of the modules that are Lambda entry points."""
    files = sorted((Path(hpcplane.__file__).parent / "handlers").glob("*.py"))
    return [file.stem for file in files if "\nhandler = " in file.read_text()]
