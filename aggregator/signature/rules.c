#include "aggregator/signature/rules.h"

#include "common/base/text.h"

#define GLOBS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/*
 * A library is skipped by its module, so that it does not matter whether a host has its symbols. The function
 * lists are for static programs. A change here changes fingerprints: raise FS_RULES_VERSION with it.
 */
// clang-format off
static const struct rule {
	const char *reason;
	const char *const *modules, *const *functions; /* globs; either may be NULL */
} rules[] = {
	{ "a linker's stub", .functions = GLOBS("*@plt") },
	{ "an address outside any program", .modules = GLOBS("\\[unknown]", "\\[generated code]") },
	{ "part of the C library",
	  .modules = GLOBS("libc.so*", "libc-[0-9]*.so", "libm.so*", "libm-[0-9]*.so", "libpthread[.-]*",
			   "libdl[.-]*", "librt[.-]*", "ld-linux*", "ld-[0-9]*.so", "ld-musl-*", "\\[vdso]") },
	{ "part of the C++ runtime",
	  .modules = GLOBS("libstdc++.so*", "libc++.so*", "libc++abi.so*", "libgcc_s*.so*"),
	  .functions = GLOBS("std::*", "__gnu_cxx::*", "__cxxabiv1::*", "__cxa_*", "__gxx_*", "_Unwind_*",
			     "operator new*", "operator delete*", "execute_native_thread_routine") },
	{ "the way to abort",
	  .functions = GLOBS("abort", "raise", "gsignal", "kill", "tgkill", "pthread_kill", "syscall",
			     "malloc_printerr") },
	{ "the allocator",
	  .modules = GLOBS("libjemalloc.so*", "libtcmalloc*.so*", "libmimalloc.so*"),
	  .functions = GLOBS("malloc", "calloc", "realloc", "reallocarray", "free", "cfree", "memalign",
			     "aligned_alloc", "posix_memalign", "_int_malloc", "_int_free*", "_int_realloc",
			     "_int_memalign", "_mid_memalign", "malloc_consolidate", "unlink_chunk",
			     "munmap_chunk", "mremap_chunk", "sysmalloc", "tcache_*") },
	{ "part of the C library",
	  .functions = GLOBS("__*", "_IO_*", "_dl_*", "_nl_*", "memcpy", "mempcpy", "memmove", "memset",
			     "memcmp", "memchr", "memrchr", "memmem", "bcmp", "strlen", "strnlen", "strcpy",
			     "strncpy", "stpcpy", "stpncpy", "strcat", "strncat", "strcmp", "strncmp",
			     "strcasecmp", "strncasecmp", "strchr", "strrchr", "strstr", "strdup", "strndup",
			     "strspn", "strcspn", "strtol", "strtoul", "strtoll", "strtoull", "strtod", "atoi",
			     "atol", "printf", "fprintf", "sprintf", "snprintf", "vprintf", "vfprintf",
			     "vsprintf", "vsnprintf", "puts", "fputs", "fwrite", "fread", "fgets", "fclose",
			     "fflush", "qsort", "qsort_r", "msort_with_tmp", "bsearch") },
	{ "the start of a thread", .functions = GLOBS("_start", "start_thread", "clone", "clone3") },
};
// clang-format on

const char *fs_skip_reason(const struct fs_frame *frame)
{
	if (frame->flags & FS_FRAME_SIGNAL)
		return "the delivery of a signal";
	if (frame->flags & FS_FRAME_MACHINERY)
		return "the runtime's machinery";
	for (const struct rule *rule = rules; rule < rules + FS_COUNT(rules); rule++)
		if ((rule->modules && fs_matches_any(rule->modules, frame->module)) ||
		    (rule->functions && fs_matches_any(rule->functions, frame->function)))
			return rule->reason;
	return NULL;
}
