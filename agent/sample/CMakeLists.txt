fs_library(sample
	SOURCES bpf/copier.c bpf/kernel.c bpf/programs.c chains.c record.c rings.c stack_use.c tap.c thread_names.c
	USES fs_runtime)
