#include "agent/runtime/native/last_words.h"

#include <signal.h>

#include "agent/runtime/native/cxx.h"
#include "common/base/text.h"

/* A static program holds the C library itself. */
static const struct fs_proc_mapping *find_c_library(const struct fs_dying *dying)
{
	static const char *const names[] = { "libc.so*", "libc-[0-9]*.so", NULL };
	const struct fs_proc_mapping *program = NULL;
	for (const struct fs_proc_mapping *mapping = dying->mappings;
	     mapping < dying->mappings + dying->mapping_count; mapping++) {
		if (mapping->executable && fs_matches_any(names, fs_path_name(mapping->path)))
			return mapping;
		if (mapping->executable && fs_equal(mapping->path, dying->executable))
			program = mapping;
	}
	return program;
}

/* glibc keeps the text of a failed assertion or check for debuggers, behind a 4-byte size. */
static void read_abort_message(const struct fs_dying *dying, struct fs_last_words *words)
{
	const struct fs_proc_mapping *library = find_c_library(dying);
	uint64_t variable = library ? dying->find_symbol(dying, library, "__abort_msg") : 0;
	uint64_t message = variable ? fs_memory_word(&dying->memory, variable, dying->word_size) : 0;
	if (message)
		fs_memory_text(&dying->memory, message + sizeof(uint32_t), words->message,
			       sizeof words->message);
}

void fs_native_read_last_words(const struct fs_dying *dying, struct fs_last_words *words)
{
	if (dying->signal != SIGABRT)
		return;
	if (!words->message[0])
		read_abort_message(dying, words);
	if (!words->exception_type[0])
		fs_cxx_read_current_exception(dying, words);
}
