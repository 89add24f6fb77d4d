"""`hpcplane run`: requests in a sandbox that lasts only as long as the command."""

from contextlib import ExitStack

from hpcplane.cli import show
from hpcplane.cli.arguments import Commands, UsageError, add_files
from hpcplane.cli.commands.local import add_faults
from hpcplane.cli.context import Context, Exit
from hpcplane.cli.outcome import exit_code


def register(commands: Commands) -> None:
    parser = commands.add(
        "run",
        run,
        "try requests in a throwaway sandbox, with no cloud account",
        "run events/create-cluster.json",
        "run events/create-cluster.json events/add-queue.json --json",
    )
    add_files(parser)
    add_faults(parser)


def run(context: Context) -> Exit:
    from hpcplane.client.stack import Stack
    from hpcplane.sandbox import local

    out = context.out
    if "stack" in context.options:
        raise UsageError("`run` always uses a throwaway sandbox. For a stack, use `submit`.")
    requests = context.requests()
    with ExitStack() as cleanup:
        with out.busy("Starting a sandbox..."):
            sandbox = cleanup.enter_context(local.throwaway(faults=context.options.faults))
        with context.following(Stack.in_sandbox(sandbox)) as client:
            operations = client.submit_all(requests)
        clusters = client.list()
    out.document(operations)
    for cluster in clusters:
        show.cluster(out, cluster)
        out.line()
    for operation in operations:
        show.operation(out, operation)
    out.line("The sandbox has stopped. Nothing was made in a real account.")
    steps = {"hpcplane local up": "start a sandbox that stays"}
    show.next_steps(out, steps | {"hpcplane submit FILE...": "send requests to it"})
    return exit_code(operations)
