#include <fnmatch.h>

#include "agent/runtime/rust/internal.h"

static struct fs_error *detect(const struct fs_target *target, const struct fs_space *space FS_UNUSED,
			       void **state FS_UNUSED, bool *ret_found)
{
	*ret_found =
		target->executable && target->executable->elf && fs_rust_is_program(target->executable->elf);
	FS_ARRAY_EACH(mapping, &target->mappings)
		*ret_found |= mapping->module && fnmatch(FS_RUST_LIBRARY, mapping->module->name, 0) == 0;
	/* Old compilers write none for panic=abort. */
	if (*ret_found && target->executable)
		target->executable->omits_rules = true;
	return NULL;
}

const struct fs_runtime_ops fs_rust_runtime = {
	.name = FS_RUNTIME_RUST,
	.detect = detect,
	.is_machinery = fs_rust_is_machinery,
	.classify = fs_rust_classify,
	.read_last_words = fs_rust_read_last_words,
	.exits = &fs_rust_exits,
};
