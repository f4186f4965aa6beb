"""What runs a controller: `plan` checks the set-up, `execute` shares out the tasks, and `runner` runs one."""
