/* All that is known of one Go executable. The processes that run it share it. Addresses are the file's own.
 */
#pragma once

#include "agent/runtime/go/code_x86_64.h"
#include "agent/unwind/sites.h"
#include "common/base/map.h"

/* The parts that functions of the runtime play. */
enum fs_go_role {
	FS_GO_ORDINARY,
	FS_GO_ROOT,
	FS_GO_CALLS_ON_G0,   /* and returns to the goroutine */
	FS_GO_LEAVES_FOR_G0, /* the goroutine goes on from its saved place, if ever */
	FS_GO_CALLS_BACK,    /* from C on g0, into the goroutine */
	FS_GO_RESUMES,	     /* a goroutine, and leaves no frame behind */
	FS_GO_ENTERS_FROM_C,
	FS_GO_SCHEDULES, /* by now the thread may have another goroutine */
	FS_GO_INJECTED,	 /* a signal's handler forged the call */
	FS_GO_SIGPANIC,	 /* likewise, for a fault */
	FS_GO_SIGNAL_RETURN,
	FS_GO_HANDLES_SIGNAL,
	FS_GO_THROWS,
	FS_GO_DIES_OF_PANIC,
	FS_GO_GROWS_STACK,
	FS_GO_ENDS, /* nothing but a death leads from it to an exit */
};

/* What the tables say of one address. */
struct fs_go_place {
	struct fs_site site;
	const struct fs_site **inlined; /* innermost first */
	uint32_t inlined_count;
	uint8_t role;
	bool has_size; /* false if the caller cannot be found from here */
	int32_t size;
	struct fs_go_stance stance;
};

/* What is read from the runtime's code, without naming any. */
struct fs_go_landmarks {
	bool has_layout;
	struct fs_go_layout layout;
	uint64_t signal_return, goroutines; /* each 0 if unknown */
	uint8_t wrapper_kind;		    /* likewise */
	char library[FS_GO_FILE_MAX +
		     1]; /* the folder of the standard library's sources; "" with -trimpath */
};

struct fs_go_program {
	struct fs_module *module;
	unsigned references;
	struct fs_go_binary binary;
	struct fs_go_landmarks landmarks;
	struct fs_arena arena;
	struct fs_map places, frames;
	uint64_t last_walk;
};

void fs_go_find_landmarks(struct fs_go_binary *binary, struct fs_go_landmarks *ret);

/* A new reference; *ret is NULL if the module is no Go program. */
FS_MUST_CHECK struct fs_error *fs_go_program_get(struct fs_module *module, struct fs_go_program **ret);
void fs_go_program_unref(struct fs_go_program *program); /* accepts NULL */
/* It lasts as a site of fs_site_get does. NULL outside Go's code, or when memory runs out. */
const struct fs_go_place *fs_go_place_get(struct fs_go_program *program, uint64_t address, uint64_t walk);
/* NULL unless the site is a place's own. */
const struct fs_go_place *fs_go_place_of(const struct fs_site *site);
