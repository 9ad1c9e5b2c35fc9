fs_library(host_symbols SOURCES inliner.c inlining.c kallsyms.c kernel_frames.c USES fs_unwind Threads::Threads)
