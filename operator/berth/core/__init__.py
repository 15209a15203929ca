"""Facts and the time in, decisions out. No I/O and no clock; `scheduler.Scheduler` is the way in."""
