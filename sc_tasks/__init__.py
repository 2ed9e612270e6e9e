"""The stages of the loop as Prefect tasks: a file per stage, with its jobs and the work of one."""
