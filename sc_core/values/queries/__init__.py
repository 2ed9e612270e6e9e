"""What the value `sql` is made of: compiling a query, and repairing one."""
