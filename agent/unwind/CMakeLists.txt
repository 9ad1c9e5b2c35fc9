fs_library(unwind
	SOURCES cfi.c cfi_i386.c cfi_x86_64.c chain.c expression.c fde_excerpt.c fde_index.c location.c rule.c sites.c
		decoder_x86_64.c derived.c flow.c instructions_x86_64.c layouts.c signal_return_x86_64.c tail_calls.c trail.c
		walker.c
	USES fs_target fs_stack PkgConfig::libdw PkgConfig::libunwind-generic)
