"""`berth cancel`."""

from berth.cli.steering import steering_command

command = steering_command("Stop every task of these jobs, and keep their records.", "cancelled", cancel=True)
