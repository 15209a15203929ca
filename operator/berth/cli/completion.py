"""`berth completion`: the script that a shell needs to complete commands, options and jobs' names."""

import click
from click.shell_completion import get_completion_class

from berth.cli.main import COMPLETE_VARIABLE, main


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the completion script for a shell.

    \b
        source <(berth completion bash)     # or zsh
        berth completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(main, {}, "berth", COMPLETE_VARIABLE).source())
