/*
 * What the files of the helper share. It serves one DAC and is never cleaned up, so its state is global. The
 * DAC has COM's calling convention; the numbers of methods and the layouts of records are its public ones.
 */
#pragma once

#include "agent/runtime/dotnet/dac/protocol.h"
#include "common/base/array.h"
#include "common/base/error.h"

typedef int32_t (*com_method)(void *object, ...);

/* An HRESULT: 0 is success, 1 is "no" or "no more", and failures are negative. Pass addresses as uint64_t. */
#define COM_CALL(object, slot, ...) ((*(com_method **)(object))[slot](object, ##__VA_ARGS__))
/* For a method of ISOSDacInterface: whether it succeeded. */
#define SOS_CALL(slot, ...) (COM_CALL(fs_dac_interfaces.sos, slot, __VA_ARGS__) >= 0)
/* Likewise of one of the later interfaces, which an older runtime may lack. */
#define LATER_CALL(interface, slot, ...)                                                                     \
	(fs_dac_interfaces.interface && COM_CALL(fs_dac_interfaces.interface, slot, __VA_ARGS__) >= 0)

enum {
	COM_QUERY = 0,
	COM_RELEASE = 2,
	ENUMERATOR_NEXT = 6,
};

static inline void fs_cleanup_com(void **object)
{
	if (*object)
		COM_CALL(*object, COM_RELEASE);
}

/* helper.c */

extern struct fs_dac_interfaces {
	void *process, *sos;
	void *tiers, *collectibles, *generations, *allocation, *statics;
} fs_dac_interfaces;

/* Adds to the answer. */
void fs_dac_put(const void *record, size_t size);
#define FS_DAC_PUT(type, ...) fs_dac_put(&(type){ __VA_ARGS__ }, sizeof(type))
/* Has the DAC read all memory anew. */
void fs_dac_flush(void);

/* Each is false if the DAC refused some of it. */
typedef bool fs_dac_verb_fn(const struct fs_dac_request *request);
fs_dac_verb_fn fs_dac_begin, fs_dac_segments, fs_dac_threads, fs_dac_find_statics, fs_dac_roots,
	fs_dac_stack_roots, fs_dac_variables, fs_dac_tier, fs_dac_type_name, fs_dac_fields, fs_dac_loader;

/* sandbox.c: shuts this process in for good, and gives the handle of the DAC. */
FS_MUST_CHECK struct fs_error *fs_sandbox_load(void **ret);

/* memory.c */

/* How many of the bytes are there. */
size_t fs_dac_read(uint64_t address, void *out, size_t size);
/* 0 if it cannot be read. */
uint64_t fs_dac_word(uint64_t address);
void fs_dac_forget_memory(void);
/* The address of the last read of 4 bytes. */
extern uint64_t fs_dac_last_count_read;
/* Until memory is forgotten, such a read at that address gives `count`. */
void fs_dac_pretend(uint64_t address, uint32_t count);
/* Until the next call: where the DAC follows a pointer into that stack as if it were its own, it finds it. */
void fs_dac_lend_stack(uint64_t start, uint64_t end);

/* target_x86_64.c */

/* The ICLRDataTarget through which the DAC reads the process. */
void *fs_dac_target(uint64_t runtime);
/* The thread whose registers the DAC may ask for. It is borrowed. */
void fs_dac_set_thread(const struct fs_dac_request *request);
/* Of the present frame of an IXCLRDataStackWalk. */
bool fs_dac_walk_place(void *walk, uint64_t *ret_ip, uint64_t *ret_sp);
/* From the DAC's number for a register to DWARF's, or FS_DAC_NO_REGISTER. */
uint32_t fs_dac_register(uint32_t number);

/* segments.c */

typedef FS_ARRAY(uint64_t) fs_dac_addresses;
typedef FS_ARRAY(struct fs_dac_thread) fs_dac_thread_list;

/* The collector's heaps; a lone 0 for the workstation's. */
bool fs_dac_list_heaps(fs_dac_addresses *out);
bool fs_dac_list_threads(fs_dac_thread_list *out);

/* types.c */

struct fs_dac_field_list {
	uint64_t next;
	unsigned left;
	bool has_statics;
};

struct fs_dac_type {
	uint64_t module, parent;
	bool is_dynamic;
	struct fs_dac_field_list fields; /* its own, and not those of its ancestors */
};

bool fs_dac_read_type(uint64_t type, struct fs_dac_type *ret);
enum fs_dac_storage {
	FS_DAC_IN_INSTANCE,
	FS_DAC_IN_TYPE,
	FS_DAC_IN_THREAD,
};
/* False at the end. */
bool fs_dac_next_field(struct fs_dac_field_list *list, struct fs_dac_field *ret,
		       enum fs_dac_storage *ret_storage);
/* The handle of the object that keeps a type loaded; 0 if it cannot be unloaded. */
uint64_t fs_dac_loader_handle(uint64_t type);
bool fs_dac_type_name_starts(uint64_t type, const uint16_t *prefix, size_t size);

/* statics.c: puts their roots. */
bool fs_dac_put_statics(void);

/* frames.c */
bool fs_dac_has_more_frames(const struct fs_dac_request *request, unsigned count);
