#include "aggregator/signature/rules.h"

#include "aggregator/signature/name.h"
#include "common/base/text.h"

#define GLOBS(...) ((const char *const[]){ __VA_ARGS__, NULL })

// clang-format off
static const char *const c_library[] = {
	"libc.so*", "libc-[0-9]*.so", "libm.so*", "libm-[0-9]*.so", "libpthread[.-]*", "libdl[.-]*",
	"librt[.-]*", "ld-linux*", "ld-[0-9]*.so", "ld-musl-*", NULL,
};

/*
 * A library is skipped by its module, so that it does not matter whether a host has its symbols.
 * A change here changes fingerprints: raise FS_RULES_VERSION with it.
 */
static const struct rule {
	const char *reason;
	const char *const *modules, *const *functions; /* globs; either may be NULL */
	bool only_if_static;
} rules[] = {
	{ "a linker's stub", .functions = GLOBS("*@plt") },
	{ "an address outside any program", .modules = GLOBS("\\[unknown]", "\\[generated code]") },
	{ "part of the C library", .modules = c_library },
	{ "part of the kernel", .modules = GLOBS("\\[vdso]") },
	{ "part of the C++ runtime",
	  .modules = GLOBS("libstdc++.so*", "libc++.so*", "libc++abi.so*", "libgcc_s*.so*"),
	  .functions = GLOBS("std::*", "__gnu_cxx::*", "__cxxabiv1::*", "__cxa_*", "__gxx_*", "_Unwind_*",
			     "operator new*", "operator delete*",
			     "execute_native_thread_routine") },
	{ "the way to abort", .only_if_static = true,
	  .functions = GLOBS("abort", "raise", "gsignal", "kill", "tgkill", "pthread_kill", "syscall",
			     "malloc_printerr") },
	{ "the allocator",
	  .modules = GLOBS("libjemalloc.so*", "libtcmalloc*.so*", "libmimalloc.so*"),
	  .functions = GLOBS("malloc", "calloc", "realloc", "reallocarray", "free", "cfree", "memalign",
			     "aligned_alloc", "posix_memalign", "_int_malloc", "_int_free*", "_int_realloc",
			     "_int_memalign", "_mid_memalign", "malloc_consolidate", "unlink_chunk",
			     "munmap_chunk", "mremap_chunk", "sysmalloc", "tcache_*") },
	{ "part of the C library", .only_if_static = true,
	  .functions = GLOBS("__*", "_IO_*", "_dl_*", "_nl_*", "pthread_*", "sem_*", "*printf", "printf_*",
			     "*scanf", "mem[cp][mphc]*", "memmove", "memset", "memrchr", "memmem", "bcmp",
			     "strlen", "strnlen", "st[rp]cpy", "st[rp]ncpy", "strcat", "strncat",
			     "str*cmp", "strcoll*", "strchr*", "strrchr", "strstr", "strcasestr", "strdup",
			     "strndup", "strspn", "strcspn", "strpbrk", "strsep", "strtok", "strtok_r",
			     "strto[dfilu]*", "str[fp]time*", "wcs*", "wmem*", "ato[fil]", "atoll",
			     "puts", "putc", "getc", "getline", "getdelim", "fput[cs]*", "fget[cs]*",
			     "fwrite*", "fread*", "fopen", "fopen64", "fclose", "fflush", "fseek*", "ftell*",
			     "feof", "ferror", "fileno", "getenv", "setenv", "putenv", "readdir*",
			     "opendir", "closedir", "regcomp", "regexec", "regfree", "re_search_internal",
			     "mktime", "gmtime*", "localtime*", "exit", "qsort", "qsort_r",
			     "msort_with_tmp", "bsearch") },
	{ "the start of a thread", .functions = GLOBS("_start", "start_thread", "clone", "clone3") },
};
// clang-format on

bool fs_stack_is_static(const struct fs_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++)
		if (fs_matches_any(c_library, stack->frames[i]->module))
			return false;
	return true;
}

const char *fs_skip_reason(const struct fs_frame *frame, bool is_static)
{
	if (fs_name_invoked_lambda(frame->function))
		return NULL;
	if (frame->flags & FS_FRAME_SIGNAL)
		return "the delivery of a signal";
	if (frame->flags & FS_FRAME_MACHINERY)
		return "the runtime's machinery";
	for (const struct rule *rule = rules; rule < rules + FS_COUNT(rules); rule++)
		if ((rule->modules && fs_matches_any(rule->modules, frame->module)) ||
		    (rule->functions && (is_static || !rule->only_if_static) &&
		     fs_matches_any(rule->functions, frame->function)))
			return rule->reason;
	return NULL;
}
