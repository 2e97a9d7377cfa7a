"""The data sets that have a name: six benchmark graphs, and the generated one."""
