#include "aggregator/signature/rules.h"

#include <fnmatch.h>

#include "aggregator/signature/dotnet_rules.h"
#include "aggregator/signature/name.h"
#include "common/base/text.h"

#define GLOBS(...) ((const char *const[]){ __VA_ARGS__, NULL })

// clang-format off
static const char *const c_library[] = {
	"libc.so*", "libc-[0-9]*.so", "libm.so*", "libm-[0-9]*.so", "libpthread[.-]*", "libdl[.-]*",
	"librt[.-]*", "ld-linux*", "ld-[0-9]*.so", "ld-musl-*", NULL,
};

static const char *const failure_reporters[] = {
	"std::terminate(*", "__cxa_throw", "__cxa_rethrow", "__cxa_call_terminate", "__clang_call_terminate",
	"std::rethrow_exception(*",
	"absl::*log_internal::*", "absl::*raw_logging_internal::*", "absl::*base_internal::Throw*",
	"absl::*internal_statusor::Helper::Crash*", "absl::*internal_statusor::ThrowBadStatusOrAccess*",
	"google::LogMessage*::*", "google::logging_fail*", "google::DumpStackTraceAndExit*", "google::RawLog__*",
	"google::protobuf::internal::Log[MF]*::*",
	"boost::assertion_failed*", "boost::throw_exception*", "boost::exception_detail::throw_exception*",
	"g_assertion_message*", "g_assert_warning", "g_return_if_fail_warning", "g_log", "g_logv",
	"g_log_structured*", "g_log_default_handler", "g_log_writer_default", "g_abort",
	"qt_assert*", "qt_message_fatal*", "QMessageLogger::fatal*", "OPENSSL_die",
	"core::panicking::*", "core::*::unwrap_failed", "core::option::expect_failed", "rust_begin_unwind",
	"rust_panic", "__asan_report_*", "__ubsan_handle_*", "__sanitizer::*", NULL,
};

/*
 * A library is skipped by its module, so that it does not matter whether a host has its symbols.
 * A change here changes fingerprints: raise FS_RULES_VERSION with it.
 */
static const struct rule {
	const char *reason;
	const char *const *modules, *const *functions; /* globs; either may be NULL */
	bool only_if_linked_in; /* or inlined from a system header: a program may have such names too */
} built_in[] = {
	{ "a linker's stub", .functions = GLOBS("*@plt", "__x86.get_pc_thunk*", "__stack_chk_fail_local") },
	{ "an address outside any program", .modules = GLOBS("\\[unknown]", "\\[generated code]") },
	{ "part of the C library", .modules = c_library },
	{ "part of the kernel", .modules = GLOBS("\\[vdso]") },
	{ "part of the C++ runtime",
	  .modules = GLOBS("libstdc++.so*", "libc++.so*", "libc++abi.so*", "libgcc_s*.so*"),
	  .functions = GLOBS("std::*", "__gnu_cxx::*", "__cxxabiv1::*", "__cxa_*", "__gxx_*", "_Unwind_*",
			     "operator new*", "operator delete*",
			     "execute_native_thread_routine", "__gthread_*", "__dynamic_cast") },
	{ "a library's way to report a failure", .functions = failure_reporters },
	{ "an instruction that is written as a function",
	  .functions = GLOBS("_mm_*", "_mm256_*", "_mm512_*") },
	{ "the way to abort", .only_if_linked_in = true,
	  .functions = GLOBS("abort", "raise", "gsignal", "kill", "tgkill", "pthread_kill", "syscall",
			     "malloc_printerr") },
	{ "the allocator",
	  .modules = GLOBS("libjemalloc.so*", "libtcmalloc*.so*", "libmimalloc.so*"),
	  .functions = GLOBS("malloc", "calloc", "realloc", "reallocarray", "free", "cfree", "memalign",
			     "aligned_alloc", "posix_memalign", "_int_malloc", "_int_free*", "_int_realloc",
			     "_int_memalign", "_mid_memalign", "malloc_consolidate", "unlink_chunk",
			     "munmap_chunk", "mremap_chunk", "sysmalloc", "tcache_*", "g_malloc", "g_malloc0",
			     "g_malloc*_n", "g_realloc", "g_realloc_n", "g_free", "g_strdup") },
	{ "part of the C library", .only_if_linked_in = true,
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

bool fs_frame_is_c_library(const struct fs_frame *frame)
{
	return fs_matches_any(c_library, frame->module);
}

bool fs_frame_is_managed(const struct fs_frame *frame)
{
	return !fs_matches_any(GLOBS("", "native", "kernel", "dotnet"), frame->runtime);
}

bool fs_frame_starts_report(const struct fs_frame *frame)
{
	return fs_matches_any(failure_reporters, frame->function);
}

bool fs_stack_is_static(const struct fs_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++)
		if (fs_frame_is_c_library(stack->frames[i]))
			return false;
	return true;
}

static const char *built_in_reason(const struct fs_frame *frame, bool is_static)
{
	if (fs_name_invoked_lambda(frame->function))
		return NULL;
	if (frame->flags & FS_FRAME_SIGNAL)
		return "the delivery of a signal";
	if (frame->flags & FS_FRAME_MACHINERY)
		return "the runtime's machinery";
	if (fs_frame_is_dotnet(frame))
		return fs_dotnet_skip_reason(frame);
	if (fs_frame_is_managed(frame))
		return fs_frame_is_named(frame) ? NULL : "code without a name";
	bool linked_in =
		is_static || ((frame->flags & FS_FRAME_INLINED) &&
			      fs_matches_any(GLOBS("/usr/*include/*", "*/usr/include/*"), frame->file));
	for (const struct rule *rule = built_in; rule < built_in + FS_COUNT(built_in); rule++)
		if ((rule->modules && fs_matches_any(rule->modules, frame->module)) ||
		    (rule->functions && (linked_in || !rule->only_if_linked_in) &&
		     fs_matches_any(rule->functions, frame->function)))
			return rule->reason;
	return NULL;
}

static const char *find_glob(const struct fs_strings *globs, const char *text)
{
	for (size_t i = 0; i < globs->count; i++)
		if (fnmatch(globs->items[i], text, 0) == 0)
			return globs->items[i];
	return NULL;
}

/* By each way in which a report shows the name: whole, without parameters, and as in a title. */
static const char *find_function_glob(const struct fs_strings *globs, const struct fs_frame *frame,
				      struct fs_buffer *name)
{
	fs_buffer_truncate(name, 0);
	fs_frame_put_label(name, frame);
	const char *glob = find_glob(globs, fs_buffer_text(name));
	if (glob || !fs_frame_is_named(frame))
		return glob;
	fs_buffer_truncate(name, FS_MIN(name->size, fs_name_before_parameters(frame->function)));
	glob = find_glob(globs, fs_buffer_text(name));
	fs_buffer_truncate(name, 0);
	fs_name_normalise(name, frame->function, false);
	return glob ?: find_glob(globs, fs_buffer_text(name));
}

struct fs_skip fs_skip_find(const struct fs_skip_rules *rules, const struct fs_frame *frame, bool is_static,
			    struct fs_buffer *scratch)
{
	struct fs_skip skip = { .reason = built_in_reason(frame, is_static) };
	if (skip.reason || !rules)
		return skip;
	if (rules->functions.count && (skip.glob = find_function_glob(&rules->functions, frame, scratch)))
		skip.reason = "a match for the configured function rule";
	else if ((skip.glob = find_glob(&rules->modules, frame->module)))
		skip.reason = "a match for the configured module rule";
	return skip;
}
