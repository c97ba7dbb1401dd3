"""In: a `Program` and its arguments' shapes. Out: a `BufferProgram` of nests on flat buffers."""
