/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include "agent/runtime/jvm/code_x86_64.h"
#include "agent/runtime/jvm/jvm.h"
#include "agent/runtime/jvm/layout.h"
#include "agent/runtime/jvm/stream.h"
#include "agent/runtime/perfmap/lookahead.h"
#include "common/base/clock.h"
#include "common/base/map.h"

enum {
	WORD = sizeof(uint64_t),
	HEAPS_MAX = 8,
	ENTRIES_MAX = 64,
	COUNTERS_MAX = 3,
	NO_BYTECODE = -1,
};

/* The time, on the boot clock, for which something is known to have had its address. */
struct tenure {
	int64_t from, until;
};

struct method {
	uint64_t address, body, pool, pool_cache;
	uint64_t name;	   /* its symbol */
	uint64_t identity; /* differs for another method that takes its address */
	uint64_t code;
	uint32_t code_size;
	bool has_lines;
	struct tenure tenure;
	const char *file;
	struct fs_site site, inlined_site; /* without lines */
};

enum blob_kind {
	COMPILED_METHOD,
	NATIVE_WRAPPER,
	DISPATCH_STUB, /* jumps on, and never touches the stack */
	ADAPTER,       /* moves arguments between interpreted and compiled code */
	OTHER_STUB,
};

/* One allocation in the code cache. All but sizes and offsets are addresses. */
struct blob {
	uint64_t start, end, code, entry;
	uint64_t identity; /* as a method's */
	enum blob_kind kind;
	uint32_t frame_size; /* with the return address; 0 if it has none, or does not say */
	struct fs_jvm_prologue prologue;
	struct tenure tenure;

	/* Of a method. */
	struct method *method; /* NULL if it cannot be read */
	uint64_t stubs, deopt_handlers[2];
	uint32_t original_pc; /* the offset in a deoptimised frame of where it was */
	uint64_t records, records_end, scopes, metadata;
};

/* One address of a blob, as that of a next instruction or of a return. */
struct place {
	const struct blob *blob;
	struct fs_jvm_shape shape;
	bool has_record; /* the compiler has described the very address, as it does that of every Java call */
	bool follows_call, forwards_exception;
	uint64_t call_target;	      /* 0 if unknown */
	const struct fs_site **sites; /* innermost first; at least one */
	size_t site_count;
};

struct code_heap {
	uint64_t start, end, map;
	unsigned segment_bits;
};

/* A part of the interpreter through which methods are entered. */
struct method_entry {
	uint64_t start, end;
	uint64_t frame_start; /* from here on it has a frame; `end` if it makes none */
};

struct blob_span {
	uint64_t start;
	struct blob *blob;
};

/* The plug-in's state for one process. */
struct jvm {
	const struct fs_target *target;
	const struct fs_space *space;
	struct fs_module *module; /* a reference; NULL while the launcher has not loaded the VM */
	struct fs_jvm_library library;
	enum fs_jvm_knowledge knowledge;
	struct fs_jvm_layout layout;
	bool wants_lines;

	/* What is fixed once the VM has started. */
	bool has_started;
	int64_t last_try;
	struct fs_jvm_flags flags;
	struct code_heap heaps[HEAPS_MAX];
	struct method_entry entries[ENTRIES_MAX];
	size_t heap_count, entry_count;
	struct fs_span interpreter;
	uint64_t call_stub_return;

	/* See reuse.c. */
	uint64_t counters[COUNTERS_MAX];
	bool has_counters;
	uint64_t frees;
	int64_t quiet_since, counted;

	/* Caches, which are emptied together. */
	struct fs_arena arena;
	FS_ARRAY(struct blob_span) blobs; /* in order, not overlapping */
	struct fs_map methods, places, sites;
	struct fs_ways ways;
	uint64_t last_walk;

	FS_ARRAY(struct fs_exception) exceptions;
	size_t methods_searched;
	uint64_t redefinitions_field; /* its offset in a Class; 0 until it is needed */
};

static inline uint64_t fs_jvm_get(const struct jvm *vm, uint64_t base, enum fs_jvm_key key)
{
	return fs_jvm_layout_get(&vm->layout, &vm->space->memory, base, key);
}

static inline uint64_t fs_jvm_word(const struct jvm *vm, uint64_t address)
{
	return fs_memory_word(&vm->space->memory, address, WORD);
}

static inline struct fs_jvm_stream fs_jvm_stream_at(const struct jvm *vm, uint64_t address)
{
	return (struct fs_jvm_stream){ .memory = &vm->space->memory,
				       .address = address,
				       .version = vm->layout.version };
}

static inline bool fs_jvm_is_interpreter(const struct jvm *vm, uint64_t address)
{
	return address >= vm->interpreter.start && address < vm->interpreter.end;
}

/* machine.c: the VM as a whole. */

bool fs_jvm_has_layout(struct jvm *vm);
/* Whether it is known, and has started. Not yet having started is believed of times up to the last try. */
bool fs_jvm_is_ready(struct jvm *vm, int64_t taken);
/* NULL outside the code cache. */
const struct code_heap *fs_jvm_heap_at(const struct jvm *vm, uint64_t address);
/* What cannot be read is zero. */
struct fs_jvm_code fs_jvm_code_at(const struct jvm *vm, uint64_t address);
/* Call between walks. Empties the caches if they have grown too large. */
void fs_jvm_trim(struct jvm *vm);
void fs_jvm_forget(struct jvm *vm);

/* reuse.c: whether what is read now was there when a sample was taken. */

void fs_jvm_find_counters(struct jvm *vm);
/* Makes `quiet_since` good for samples up to `taken`. */
void fs_jvm_count_frees(struct jvm *vm, int64_t taken);
/* Of something that has been read since the time `began`. */
struct tenure fs_jvm_new_tenure(struct jvm *vm, int64_t began);
bool fs_jvm_was_there(const struct jvm *vm, struct tenure tenure, int64_t taken);

/* methods.c: from a Method to its name and lines. */

/* Appends a symbol's text. False if it cannot be read. */
bool fs_jvm_put_symbol(const struct jvm *vm, uint64_t symbol, struct fs_buffer *out);
bool fs_jvm_symbol_is(const struct jvm *vm, uint64_t symbol, const char *text);
/* The symbol at that index of a constant pool; 0 if there is none. */
uint64_t fs_jvm_pool_symbol(const struct jvm *vm, uint64_t pool, uint64_t index);
/* Replaces `out` with a name such as "shop.Cart$Line", alike in every run. */
bool fs_jvm_name_class(const struct jvm *vm, uint64_t class, struct fs_buffer *out);
/* NULL if there is none there. */
struct method *fs_jvm_method_at(struct jvm *vm, uint64_t address, int64_t taken);
/* `start` is what offsets count from. */
const struct fs_site *fs_jvm_method_site(struct jvm *vm, const struct method *method, int64_t bytecode,
					 bool is_inlined, uint64_t start);

enum fixed_site {
	SITE_UNSURE, /* a method, without a name */
	SITE_INTERPRETER,
	SITE_CALL_STUB,
	SITE_DISPATCH_STUB,
	SITE_ADAPTER,
	SITE_STUB,
	FIXED_SITES,
};

/* NULL when memory runs out. */
const struct fs_site *fs_jvm_fixed_site(enum fixed_site which);

/* blobs.c: from an address to the blob that holds it; NULL if none does. */
const struct blob *fs_jvm_blob_at(struct jvm *vm, uint64_t address, int64_t taken);

/* places.c: from an address to its frame's shape and its methods; NULL if no blob holds it. */
const struct place *fs_jvm_place_at(struct jvm *vm, uint64_t address, bool is_interrupted, int64_t taken);

/* step.c */
fs_step_fn fs_jvm_step;

/* objects.c: the Java heap. An object that cannot be read is 0. */

uint64_t fs_jvm_class_of(const struct jvm *vm, uint64_t object);
/* The class, or the superclass, with that name, such as "java/lang/String"; 0 if there is none. */
uint64_t fs_jvm_find_superclass(const struct jvm *vm, uint64_t class, const char *name);
/* The offset of a field that the class itself declares; 0 if there is none. */
uint64_t fs_jvm_field_offset(const struct jvm *vm, uint64_t class, const char *name);
uint64_t fs_jvm_reference_at(const struct jvm *vm, uint64_t address);

struct java_array {
	uint64_t items, length, item_size; /* all 0 if it is no array */
};

struct java_array fs_jvm_array(const struct jvm *vm, uint64_t object);
/* Each gives 0 beyond the end. */
uint64_t fs_jvm_array_number(const struct jvm *vm, struct java_array array, uint64_t index);
uint64_t fs_jvm_array_object(const struct jvm *vm, struct java_array array, uint64_t index);
/* Appends the start of a String, as UTF-8. */
void fs_jvm_put_string(const struct jvm *vm, uint64_t object, struct fs_buffer *out);

/* exceptions.c: replaces the VM's exceptions with that Throwable and its causes. */
void fs_jvm_read_exceptions(struct jvm *vm, uint64_t throwable);

/* threads.c */

/* The JavaThread with that thread pointer; 0 if there is none. */
uint64_t fs_jvm_find_thread(const struct jvm *vm, uint64_t thread_pointer);
/* The uncaught exception whose handler is ending the process; 0 if there is none. */
uint64_t fs_jvm_exception_behind_halt(struct jvm *vm);

/* deaths.c */
extern const struct fs_exit_ops fs_jvm_exits;
/* Reads why the VM died, from a process that is held or dead. NULL if its stack has to tell. */
const char *fs_jvm_explain(struct jvm *vm, const struct fs_exit_mark *exit, struct fs_findings *findings);
const char *fs_jvm_classify(void *state, const struct fs_death *death);
void fs_jvm_mark_machinery(void *state, struct fs_walk *walk);

/* application.c */
void fs_jvm_describe(void *state, const struct fs_target *target, struct fs_application *application);

/* preserve.c */
void fs_jvm_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping);
