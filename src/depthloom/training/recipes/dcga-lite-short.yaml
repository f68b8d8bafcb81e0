# dcga-lite on a short budget, for comparing one change with another.
extends: dcga-lite-cpu
steps: 300
batch: 4
average: 0
validate_every: 300
