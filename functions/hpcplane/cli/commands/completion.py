"""`hpcplane completion`: a script by which a shell completes commands, options and files."""

from hpcplane.cli.arguments import Commands, parsers_under
from hpcplane.cli.context import Context, Exit


def register(commands: Commands) -> None:
    parser = commands.add(
        "completion",
        completion,
        "print a shell's completion script",
        "completion bash >> ~/.bash_completion",
        'completion zsh > "$fpath[1]/_hpcplane"',
        "completion fish > ~/.config/fish/completions/hpcplane.fish",
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that you use")


def completion(context: Context) -> Exit:
    import shtab

    from hpcplane.cli.main import build_parser

    root, shell = build_parser(), context.options.shell
    for parser in parsers_under(root):
        for action in parser._actions:
            if action.metavar == "FILE":
                vars(action)["complete"] = shtab.FILE
    script = shtab.complete(root, shell)
    context.out.document({"shell": shell, "script": script})
    context.out.file(f"{script}\n")
    return Exit.OK
