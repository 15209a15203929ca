"""`berth suspend`."""

from berth.cli.steering import steering_command

command = steering_command(
    "Start no more tasks of these jobs. Running ones go on.", "suspended", suspend=True
)
