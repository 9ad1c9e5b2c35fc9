#include "agent/runtime/python/internal.h"

/* From 3.13, _PyRuntime starts with a table of offsets. */
enum {
	TABLE_FREE_THREADED = 16,
	TABLE_INTERPRETERS = 40,
	TABLE_THREADS = 72,
	TABLE_SYS = 96,
	THREAD_NEXT = 8,
};

// clang-format off
static const struct python_layout layouts[] = {
	{ 10, .interpreters = 32, .interpreter = { 8, 872 }, .thread = { 176, 24, 48 }, .c_frame = { 0, 8 },
	  .frame = { 24, 32, 96, 96, 0, 0 }, .code = { 104, 112, 120, 40, 0, 0 }, .text = { 48, 72 },
	  .traceback = 32 },
	{ 11, .interpreters = 40, .interpreter = { 16, 904 }, .thread = { 152, 0, 56 }, .c_frame = { 8, 16 },
	  .frame = { 48, 32, 56, 64, 68, 69 }, .code = { 112, 128, 136, 72, 168, 184 }, .text = { 48, 72 },
	  .traceback = 40 },
	{ 12, .interpreters = 40, .interpreter = { 72, 352 }, .thread = { 136, 0, 56 }, .c_frame = { 0, 8 },
	  .frame = { 8, 0, 56, 64, 0, 70 }, .code = { 112, 128, 136, 68, 176, 192 }, .text = { 40, 56 },
	  .traceback = 40 },
	{ 13, .thread = { 152, 72, 0 },
	  .frame = { 8, 0, 56, 64, 0, 70 }, .code = { 112, 128, 136, 68, 184, 200 }, .text = { 40, 56 },
	  .traceback = 40 },
};
// clang-format on

const char *const fs_python_files[] = { "python*", "libpython*", "platform-python*", "uwsgi*", NULL };
const char *const fs_python_symbols[] = { "_PyEval_EvalFrameDefault", NULL };

/* 0 if it is not a plain build of Python 3.10 or later. */
static unsigned find_minor(const struct fs_binary *binary)
{
	if (fs_binary_symbol(binary, "_Py_ForgetReference")) /* it puts two more words in each object */
		return 0;
	uint64_t address = fs_binary_symbol(binary, "Py_Version");
	if (!address)
		return fs_binary_symbol(binary, "Py_NewRef") ? 10 : 0;
	uint64_t version = fs_binary_word(binary, address);
	return version >> 24 == 3 ? version >> 16 & 0xff : 0;
}

static bool read_table(const struct fs_binary *binary, uint64_t table, struct python_layout *layout)
{
	uint64_t cookie = fs_binary_word(binary, table);
	layout->interpreters = (uint16_t)fs_binary_word(binary, table + TABLE_INTERPRETERS);
	layout->interpreter.threads = (uint16_t)fs_binary_word(binary, table + TABLE_THREADS);
	layout->interpreter.sys = (uint16_t)fs_binary_word(binary, table + TABLE_SYS);
	return memcmp(&cookie, "xdebugpy", sizeof cookie) == 0 &&
	       !fs_binary_word(binary, table + TABLE_FREE_THREADED);
}

void fs_python_identify(struct python *python, const struct fs_binary *binary)
{
	python->serial = fs_script_new_process();
	python->runtime = fs_binary_symbol(binary, "_PyRuntime");
	python->loop = fs_binary_symbol(binary, *fs_python_symbols);
	python->finalize = fs_binary_symbol(binary, "Py_FinalizeEx");
	unsigned minor = python->runtime ? find_minor(binary) : 0;
	for (const struct python_layout *layout = layouts; layout < layouts + FS_COUNT(layouts); layout++) {
		if (layout->minor != minor)
			continue;
		python->layout = *layout;
		python->is_known =
			layout->interpreters || read_table(binary, python->runtime, &python->layout);
	}
}

bool fs_python_plan(const void *state, struct fs_chain_plan *ret)
{
	const struct python *python = state;
	const struct python_layout *layout = &python->layout;
	*ret = (struct fs_chain_plan){
		.anchor = python->runtime,
		.head = { { FS_HEAD_ANCHOR, layout->interpreters },
			  { HEAD_INTERPRETER, layout->interpreter.threads } },
		.head_reads = 2,
		.search_word = HEAD_THREAD,
		.search_next = THREAD_NEXT,
		.search_key = layout->thread.id, /* a pthread_t is the thread pointer */
		.link = { { FS_LINK_ADDRESS, layout->frame.previous },
			  { FS_LINK_ADDRESS, layout->frame.code },
			  { FS_LINK_ADDRESS, layout->frame.instruction },
			  { FS_LINK_ADDRESS, layout->frame.flags },
			  { LINK_CODE, layout->code.name },
			  { LINK_CODE, layout->code.file },
			  { LINK_CODE, layout->code.lines },
			  { LINK_CODE, layout->code.first_line },
			  { LINK_NAME, TEXT_HASH },
			  { LINK_FILE, TEXT_HASH } },
		.link_reads = LINK_WORDS - FS_LINK_GIVEN,
	};
	if (layout->thread.c_frame)
		ret->head[ret->head_reads++] = (struct fs_chain_read){ HEAD_THREAD, layout->thread.c_frame };
	ret->head[ret->head_reads++] =
		layout->thread.frame ? (struct fs_chain_read){ HEAD_THREAD, layout->thread.frame }
				     : (struct fs_chain_read){ HEAD_C_FRAME, layout->c_frame.frame };
	return python->is_known;
}
