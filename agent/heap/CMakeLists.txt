fs_library(heap SOURCES column.c dominators.c graph.c heap.c window.c USES fs_target)
