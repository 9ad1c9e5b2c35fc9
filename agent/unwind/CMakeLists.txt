fs_library(unwind
	SOURCES cfi_x86_64.c expression.c fde_index.c rule.c sites.c walker.c
	USES fs_target fs_stack PkgConfig::libunwind-generic)
