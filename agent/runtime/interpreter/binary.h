/* The file that holds an interpreter, as it is known to the agent or to whoever holds a dying process. */
#pragma once

#include "agent/runtime/runtime.h"

/* Either `mapping`, or the other two. */
struct fs_binary {
	const struct fs_mapping *mapping;
	const struct fs_dying *dying;
	const struct fs_proc_mapping *code;
};

/*
 * Each finds the first 64-bit file whose name matches a glob and that defines a symbol of `symbols`. Both
 * lists end in NULL.
 */
bool fs_binary_in_target(const struct fs_target *target, const char *const *globs, const char *const *symbols,
			 struct fs_binary *ret);
bool fs_binary_in_dying(const struct fs_dying *dying, const char *const *globs, const char *const *symbols,
			struct fs_binary *ret);
/* Its address in the process; 0 if the file does not define it. */
uint64_t fs_binary_symbol(const struct fs_binary *binary, const char *name);
/* Of a constant; 0 if it cannot be read. */
uint64_t fs_binary_word(const struct fs_binary *binary, uint64_t address);

/* The next word of a command line, or NULL. Start with *position at 0. */
const char *fs_command_word(const struct fs_region *line, size_t *position);
/* Names the application after the file `script`, less `suffix`. */
void fs_name_after_script(const char *script, const char *suffix, struct fs_application *application);
