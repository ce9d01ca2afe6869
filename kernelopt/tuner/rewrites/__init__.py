"""Source rewrites, one file each. Each was kept because it won on a GPU where no launch parameter did."""

from kernelopt.tuner.rewrites import aligned, looped, pipelined, rows, split, tile_order, two_blocks

# Other ways to lay a row out. A candidate has at most one.
LAYOUTS = (rows.REWRITE, looped.REWRITE, split.REWRITE, two_blocks.REWRITE)
# These combine with each other and with a layout, and are applied in this order.
REFINEMENTS = (aligned.REWRITE, pipelined.STORING, pipelined.READING, tile_order.REWRITE)
