"""Limits of size and nesting. Each is far above real use; docs/mlir.md lists them."""

MAX_FILE_BYTES = 1 << 30
MAX_NESTING = 64  # of regions, brackets, types, attributes, affine expressions and calls
MAX_LOOPS = 32  # in one op; NumPy allows 64 axes, and a split or a batch adds some
MAX_RANK = 32
MAX_INLINED_OPS = 100_000  # in the functions that an entry calls, each counted once per call
MAX_RUN_BYTES = 16 << 30  # of tensors alive at once in one run
MAX_GPU_BYTES = 1 << 40  # of a GPU kernel's results and workspace; the card sets a lower one
MAX_UNROLLED_TRIPS = 1024  # of a compiled loop whose tensors change size on every trip
MAX_PROBE_TRIPS = 4096  # of one scf.while on generated data, on which it may never end
EXACT_COUNT_BITS = 46  # an exact sum has fewer than 2 ** 46 terms
MAX_THREADS = 256
MAX_CACHE_BYTES = 256 << 20  # of the kernels on disk
MAX_CACHE_ENTRIES = 2048
CACHED_CALLS = 256  # of each function on arrays, in a process
