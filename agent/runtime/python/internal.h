/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include "agent/runtime/interpreter/binary.h"
#include "agent/runtime/interpreter/frames.h"
#include "agent/runtime/python/python.h"

#define FS_RUNTIME_PYTHON "python"

/* Offsets in the records of one minor version. 0 where it has no such field. */
struct python_layout {
	unsigned minor;
	int32_t interpreters;
	struct {
		int32_t threads, sys;
	} interpreter;
	struct {
		int32_t id, frame, c_frame;
	} thread;
	/* The record that each entry into the interpreter's loop keeps on the C stack. */
	struct {
		int32_t frame, previous;
	} c_frame;
	struct {
		int32_t previous, code, instruction;
		int32_t flags; /* a word with the two bytes below */
		int32_t is_entry, owner;
	} frame;
	struct {
		int32_t file, name, lines, first_line, first_traceable, instructions;
	} code;
	struct {
		int32_t ascii, compact; /* where the characters start */
	} text;
	int32_t traceback; /* in an exception; its context, its cause and the flag that hides the first follow
			    */
};

/* The words of a link. Those from the name on prove later that the code object is still the same. */
enum {
	LINK_PREVIOUS = FS_LINK_GIVEN,
	LINK_CODE,
	LINK_INSTRUCTION,
	LINK_FLAGS,
	LINK_NAME,
	LINK_FILE,
	LINK_LINES,
	LINK_FIRST_LINE,
	LINK_NAME_HASH, /* as generated code takes the addresses of the code before it */
	LINK_FILE_HASH,
	LINK_WORDS,
	HEAD_INTERPRETER = FS_HEAD_GIVEN,
	HEAD_THREAD,
	HEAD_C_FRAME,
};

enum {
	EXCEPTIONS_MAX = 8
};

struct python {
	uint64_t serial;
	bool is_known; /* `layout` is valid */
	struct python_layout layout;
	uint64_t runtime, loop, finalize; /* _PyRuntime, _PyEval_EvalFrameDefault and Py_FinalizeEx */
	struct fs_module *module;	  /* a reference; NULL while a capture is written */
	uint64_t bias;
	const struct fs_space *space;
	struct fs_arena arena;
	struct fs_exception exceptions[EXCEPTIONS_MAX];
};

/* layout.c */
extern const char *const fs_python_files[], *const fs_python_symbols[];
/* Sets the layout and the addresses. */
void fs_python_identify(struct python *python, const struct fs_binary *binary);
bool fs_python_plan(const void *state, struct fs_chain_plan *ret);

/* objects.c: each checks that the object is alive and of its type, and is false or 0 if not. */
enum {
	OBJECT_TYPE = 8,
	OBJECT_SIZE = 16,
	TEXT_HASH = 24,
};

static inline uint64_t fs_python_word(const struct fs_memory *memory, uint64_t object, int32_t offset)
{
	return object ? fs_memory_word(memory, object + (uint64_t)offset, sizeof(uint64_t)) : 0;
}

bool fs_python_type_name(const struct fs_memory *memory, uint64_t object, char *out, size_t size);
bool fs_python_is_a(const struct fs_memory *memory, uint64_t object, const char *type);
bool fs_python_is_exception(const struct fs_memory *memory, uint64_t object);
/* Appends the start of a str, as UTF-8. */
bool fs_python_put_text(const struct python_layout *layout, const struct fs_memory *memory, uint64_t object,
			struct fs_buffer *out);
/* Appends a str or a small int. */
bool fs_python_put_value(const struct python_layout *layout, const struct fs_memory *memory, uint64_t object,
			 struct fs_buffer *out);
bool fs_python_put_bytes(const struct fs_memory *memory, uint64_t object, struct fs_buffer *out);
uint64_t fs_python_dict_get(const struct python_layout *layout, const struct fs_memory *memory, uint64_t dict,
			    const char *key);

/* lines.c: the line of the instruction at the byte `offset`; 0 if it has none. */
uint32_t fs_python_line(unsigned minor, const struct fs_buffer *table, int32_t first_line, int64_t offset);

/* code.c */
struct python_code {
	struct fs_buffer name, file;
	uint64_t identity[LINK_WORDS - LINK_NAME];
	uint32_t line;
	bool has_begun; /* Python itself hides a frame that has not */
};

void fs_cleanup_python_code(struct python_code *code);
/* For the instruction at the byte `offset`. False if no live code object is at `address`. */
bool fs_python_read_code(const struct python *python, const struct fs_memory *memory, uint64_t address,
			 int64_t offset, struct python_code *out);
bool fs_python_is_standard_library(const char *file);

/* stack.c */
fs_finish_fn fs_python_finish;
/* Reads what naming a thread's frames will, until fs_clock_work reaches `deadline`. */
void fs_python_keep_thread(struct python *python, uint64_t thread_pointer, int64_t deadline);

/* deaths.c */
extern const struct fs_exit_ops fs_python_exits;
const char *fs_python_classify(void *state, const struct fs_death *death);
/* Fills the state's exceptions, from the one at `address` on, and gives their number. */
size_t fs_python_read_exceptions(struct python *python, uint64_t address);
/* The exception that has ended the main program; else 0. */
uint64_t fs_python_find_unhandled(const struct python *python, const struct fs_memory *memory);
