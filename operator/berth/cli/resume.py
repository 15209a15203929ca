"""`berth resume`."""

from berth.cli.steering import steering_command

command = steering_command("Let suspended jobs start tasks again.", "resumed", suspend=False)
