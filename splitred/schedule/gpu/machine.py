"""What a plan knows of a GPU. It holds for every CUDA device, so no plan depends on the card."""

WARP = 32  # threads that load together
THREADS = 256  # in a block; eight such blocks fill a multiprocessor
LOAD_BYTES = 16  # the most that one thread's load fetches
TILE_ROWS = 4  # of the outputs that one thread of a contraction keeps in registers
SHARED_BYTES = 48 << 10  # that a block may declare
MAX_BLOCKS = 2**31 - 1  # in a grid
