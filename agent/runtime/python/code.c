#include "agent/runtime/python/internal.h"
#include "common/base/text.h"

void fs_cleanup_python_code(struct python_code *code)
{
	fs_buffer_fini(&code->name);
	fs_buffer_fini(&code->file);
}

bool fs_python_read_code(const struct python *python, const struct fs_memory *memory, uint64_t address,
			 int64_t offset, struct python_code *out)
{
	const struct python_layout *layout = &python->layout;
	uint64_t name = fs_python_word(memory, address, layout->code.name),
		 file = fs_python_word(memory, address, layout->code.file),
		 lines = fs_python_word(memory, address, layout->code.lines);
	int32_t first_line = (int32_t)fs_python_word(memory, address, layout->code.first_line);
	int64_t start = (int32_t)fs_python_word(memory, address, layout->code.first_traceable);
	FS_AUTO(buffer) struct fs_buffer table = { 0 };
	/* The object is checked last, so that it has lived all the while. */
	if (!fs_python_put_text(layout, memory, name, &out->name) ||
	    !fs_python_put_text(layout, memory, file, &out->file) ||
	    !fs_python_put_bytes(memory, lines, &table) || !fs_python_is_a(memory, address, "code") ||
	    !out->name.size || out->name.failed || out->file.failed)
		return false;
	memcpy(out->identity,
	       (uint64_t[]){ name, file, lines, (uint32_t)first_line, fs_python_word(memory, name, TEXT_HASH),
			     fs_python_word(memory, file, TEXT_HASH) },
	       sizeof out->identity);
	out->has_begun = !layout->code.first_traceable || offset >= 2 * start;
	out->line = fs_python_line(layout->minor, &table, first_line, offset);
	return true;
}

bool fs_python_is_standard_library(const char *file)
{
	static const char *const standard[] = { "<frozen *", "*/lib/python3.*/*", "*/lib64/python3.*/*",
						NULL };
	return fs_matches_any(standard, file) && !strstr(file, "-packages/");
}
